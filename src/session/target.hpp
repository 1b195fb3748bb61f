#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "judge/gate/gate.hpp"
#include "node/selection/selection.hpp"
#include "record/model/summary.hpp"
#include "session/client/supervisor.hpp"

namespace gputare {

/// What a target is given. All of it outlives the target.
struct TargetContext {
  Supervisor& supervisor;
  const Options& options;
  const RunStarted& header;
  /// Takes the events that belong in the record.
  std::function<void(const Event&)> record;
  /// For a warning that must wait until after the restore, which a full standard error could hold up.
  std::function<void(Error)> warn_later;
  /// Gets what is in the way, again and again, while the gate is shut. If empty, standard error does.
  std::function<void(const GateStatus&)> on_progress;
  /// How many nodes write to the same record.
  int nodes = 1;
};

/// Where a run's GPUs are, as the steps that a run takes there, in this order. A step that fails ends the
/// run, and `release` comes on every path. Each step polls the supervisor, and none waits without a deadline.
class Target {
 public:
  virtual ~Target() = default;

  /// Reads what GPUs there are, and which are meant.
  virtual Result<> open() = 0;
  /// Until the GPUs are leased and ready, or --wait-timeout after `start`. It may be repeated.
  virtual Result<GateEnded> wait(Time start) = 0;
  /// Undoes dead runs' settings, makes or adopts ours, and starts to record with a first look.
  virtual Result<> prepare() = 0;
  /// CMD's variables that depend on the GPUs.
  [[nodiscard]] virtual std::vector<VariableChange> environment() const = 0;

  /// While CMD runs, after each poll.
  virtual void on_tick() = 0;
  /// CMD has succeeded, and the GPUs are still at work for others who rely on this run's watch.
  virtual bool is_needed_by_others() { return false; }
  /// The last look, and what CMD has left on the GPUs.
  virtual void take_last_snapshot(ProcessId command) = 0;

  /// Restores the settings, and stops recording. No signal cuts it short.
  virtual void release() = 0;
  /// The leases go with the target, after this.
  virtual void conclude(const Summary& /*summary*/) {}
};

using MakeTarget = std::function<std::unique_ptr<Target>(const TargetContext&)>;

}  // namespace gputare
