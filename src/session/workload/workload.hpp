#pragma once

#include <array>
#include <functional>
#include <memory>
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

  /// Before `start`: stand-ins for its standard input, output and error, where they are not empty.
  virtual void redirect(std::array<UniqueFd, 3>&& /*streams*/) {}
  /// Returns the process whose descendants are the run's.
  virtual tl::expected<ProcessId, NotStarted> start(const std::vector<VariableChange>& environment) = 0;

  /// Keeps the time limit, so call it after each `Supervisor::poll`. True once there is nothing more to wait
  /// for.
  virtual bool over() = 0;
  /// When `over` must be called again at the latest.
  [[nodiscard]] virtual Time deadline() const = 0;

  [[nodiscard]] virtual Time end_time() const = 0;
  [[nodiscard]] virtual CommandEnded ending() const = 0;
  /// By Ctrl-Z, say, and then continued.
  [[nodiscard]] virtual bool was_stopped() const { return false; }
  /// A signal told us to end meanwhile, whatever became of it.
  [[nodiscard]] virtual bool was_told_to_end() const { return false; }
};

using MakeWorkload =
    std::function<std::unique_ptr<Workload>(Supervisor&, const RunStarted&, const Path& record)>;

}  // namespace gputare
