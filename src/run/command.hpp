#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "run/lead.hpp"
#include "selection/selection.hpp"

namespace gputare {

/// CMD, run as if it were not wrapped: our streams, terminal and process group, and the signal mask and
/// dispositions that we were started with.
class Command {
 public:
  struct NotStarted {
    Error error;
    int exit_code;
  };

  explicit Command(Lead& lead) : lead_(lead) {}
  ~Command();
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  /// From here until its end, our signals go on to it.
  tl::expected<ProcessId, NotStarted> start(const std::vector<std::string>& words,
                                            const std::vector<VariableChange>& environment,
                                            std::optional<Seconds> time_limit);

  /// Keeps the time limit, so call it after each `Lead::pump`. True once there is nothing more to wait for.
  bool over();
  /// When `over` must be called again at the latest.
  [[nodiscard]] Time deadline() const { return deadline_; }

  [[nodiscard]] Time end_time() const { return end_time_; }
  [[nodiscard]] CommandEnded ending() const;
  /// By Ctrl-Z, say, and then continued.
  [[nodiscard]] bool was_stopped() const { return was_stopped_; }

 private:
  enum class Stage { running, asked_to_end, killed };

  bool forward(const Signal& signal);
  [[nodiscard]] std::vector<int> family() const;

  Lead& lead_;
  ProcessId id_;
  Stage stage_ = Stage::running;
  Time deadline_ = Time::max();
  bool just_started_ = true;
  bool was_stopped_ = false;
  std::set<int> signals_taken_;
  std::optional<int> wait_status_;
  Time end_time_;
};

}  // namespace gputare
