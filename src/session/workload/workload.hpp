#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "node/selection/selection.hpp"
#include "session/client/supervisor.hpp"

namespace gputare {

/// What a run measures: CMD, or the lines of a script between `start` and `stop`.
class Workload {
 public:
  struct NotStarted {
    Error error;
    int exit_code;
  };

  virtual ~Workload() = default;

  /// Call this before `start` to replace the workload's standard input, output and error. An empty descriptor
  /// changes nothing.
  virtual void redirect(std::array<UniqueFd, 3>&& /*streams*/) {}
  /// Call this before `start` to run these words in place of those that the user typed.
  virtual void replace_command(std::vector<std::string>&& /*words*/) {}
  /// Returns the process whose descendants are the run's.
  virtual tl::expected<ProcessId, NotStarted> start(const std::vector<VariableChange>& environment) = 0;

  /// Enforces the time limit, so call it after each `Supervisor::poll`. Returns true once there is nothing
  /// more to wait for.
  virtual bool over() = 0;
  /// When `over` must be called again at the latest.
  [[nodiscard]] virtual Time deadline() const = 0;

  [[nodiscard]] virtual Time end_time() const = 0;
  [[nodiscard]] virtual CommandEnded ending() const = 0;
  /// Whether the workload was stopped, as by Ctrl-Z, and then continued.
  [[nodiscard]] virtual bool was_stopped() const { return false; }
  /// Whether a signal told gputare to end meanwhile, whatever the workload did about it.
  [[nodiscard]] virtual bool was_told_to_end() const { return false; }
};

using MakeWorkload =
    std::function<std::unique_ptr<Workload>(Supervisor&, const RunStarted&, const Path& record)>;

}  // namespace gputare
