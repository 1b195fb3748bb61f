#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "session/workload/workload.hpp"

namespace gputare {

/// Runs CMD as if it were not wrapped. CMD gets gputare's streams, terminal and process group, and the signal
/// mask and dispositions that gputare was started with.
class Command final : public Workload {
 public:
  Command(Supervisor& supervisor, std::vector<std::string> words, std::optional<Seconds> time_limit)
      : supervisor_(supervisor), words_(std::move(words)), time_limit_(time_limit) {}
  ~Command() override;
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  void redirect(std::array<UniqueFd, 3>&& streams) override { streams_ = std::move(streams); }
  void replace_command(std::vector<std::string>&& words) override { words_ = std::move(words); }
  /// Starts CMD. Until CMD ends, gputare's signals are forwarded to it.
  tl::expected<ProcessId, NotStarted> start(const std::vector<VariableChange>& environment) override;

  bool over() override;
  [[nodiscard]] Time deadline() const override { return deadline_; }
  [[nodiscard]] Time end_time() const override { return end_time_; }
  [[nodiscard]] CommandEnded ending() const override;
  [[nodiscard]] bool was_stopped() const override { return was_stopped_; }
  [[nodiscard]] bool was_told_to_end() const override;

 private:
  enum class Stage { running, asked_to_end, killed };

  bool forward(const Signal& signal);
  [[nodiscard]] std::vector<int> family() const;

  Supervisor& supervisor_;
  std::vector<std::string> words_;
  std::optional<Seconds> time_limit_;
  std::array<UniqueFd, 3> streams_;
  CpuTimes earlier_;
  ProcessId id_;
  Stage stage_ = Stage::running;
  Time deadline_ = Time::max();
  bool just_started_ = true;
  bool was_stopped_ = false;
  std::set<int> signals_taken_;
  std::optional<int> wait_status_;
  Time end_time_;
  Subscription signals_;
  Subscription children_;
};

}  // namespace gputare
