#pragma once

#include <functional>

#include "commands/run/stop_socket.hpp"
#include "session/workload/workload.hpp"

namespace gputare {

/// The lines of a script from `gputare start` until `gputare stop`, or until its shell ends. No signal is
/// sent, not even at the time limit, since gputare did not start the shell.
class ScriptSpan final : public Workload {
 public:
  /// Lets the script go on. It is given the variables that a benchmark's command would get.
  using LetGo = std::function<Result<>(const std::vector<VariableChange>&)>;

  ScriptSpan(Supervisor& supervisor, StopListener& stop, std::optional<Seconds> time_limit, LetGo let_go)
      : supervisor_(supervisor), stop_(stop), time_limit_(time_limit), let_go_(std::move(let_go)) {}

  tl::expected<ProcessId, NotStarted> start(const std::vector<VariableChange>& environment) override;
  bool over() override;
  [[nodiscard]] Time deadline() const override { return deadline_; }
  [[nodiscard]] Time end_time() const override { return end_time_; }
  [[nodiscard]] CommandEnded ending() const override { return ending_; }

 private:
  Supervisor& supervisor_;
  StopListener& stop_;
  std::optional<Seconds> time_limit_;
  LetGo let_go_;
  Time deadline_ = Time::max();
  Time end_time_;
  Seconds cpu_time_at_start_{0};
  CommandEnded ending_;
  Subscription descriptors_;
};

}  // namespace gputare
