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
  /// Takes a warning that must wait until after the restore, which a full standard error could otherwise hold
  /// up.
  std::function<void(Error)> warn_later;
  /// Gets what is in the way, again and again, while the gate is shut. If it is empty, progress goes to
  /// standard error.
  std::function<void(const GateStatus&)> on_progress;
  /// How many nodes write to the same record.
  int nodes = 1;
  /// The run is of `validate`, which acts on each sample as it comes, and chooses the profiling counters
  /// itself.
  bool is_a_validation = false;
};

/// The place where a run's GPUs are, which is this node or a Slurm job. A run calls these steps in this
/// order. A step that fails ends the run, and `release` is called on every path. Each step polls the
/// supervisor, and none waits without a deadline.
class Target {
 public:
  virtual ~Target() = default;

  /// Reads what GPUs there are, and which are meant.
  virtual Result<> open() = 0;
  /// Waits until the GPUs are leased and ready, or until --wait-timeout after `start`. It may be repeated.
  virtual Result<GateEnded> wait(Time start) = 0;
  /// Undoes dead runs' settings, makes or adopts this run's, and starts to record with a first snapshot.
  virtual Result<> prepare() = 0;
  /// CMD's variables that depend on the GPUs.
  [[nodiscard]] virtual std::vector<VariableChange> environment() const = 0;

  /// Is called after each poll while CMD runs.
  virtual void on_tick() = 0;
  /// Is called at a mark. The readings come later, as events.
  virtual void look(LookNow wanted) = 0;
  /// Whether the latest readings would pass the gate, beside the processes of `command`.
  [[nodiscard]] virtual GateEnded check_gate(ProcessId /*command*/) const {
    return {.skipped = true, .ready = true};
  }
  /// Is called after CMD has succeeded. Returns true while other runs are still at work and rely on this
  /// run's watch.
  virtual bool is_needed_by_others() { return false; }
  /// Whether somebody, as with `gputare top`, wants the run's verdict so far.
  [[nodiscard]] virtual bool has_onlookers() const = 0;
  /// Shows them that verdict, or takes it back.
  virtual void share(const std::optional<SoFar>& so_far) = 0;
  /// Takes the last snapshot, and deals with what CMD has left on the GPUs.
  virtual void take_last_snapshot(ProcessId command) = 0;

  /// Restores the settings, and stops recording. No signal cuts it short.
  virtual void release() = 0;
  /// Gets the verdict. The leases end afterwards, when the target is destroyed.
  virtual void conclude(const Summary& /*summary*/) {}
};

using MakeTarget = std::function<std::unique_ptr<Target>(const TargetContext&)>;

}  // namespace gputare
