#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "commands/monitor/latest_state.hpp"
#include "session/client/peer.hpp"
#include "session/client/slow_start.hpp"
#include "session/config/options.hpp"

namespace gputare::monitor {

/// Keeps an agent watching for months, and never waits for it. One that dies or falls silent is replaced, and
/// so, ever less often, is one that could not open everything.
class AgentWatch {
 public:
  explicit AgentWatch(const Options& options) : options_(options) {}
  ~AgentWatch();
  AgentWatch(const AgentWatch&) = delete;
  AgentWatch& operator=(const AgentWatch&) = delete;

  /// Takes what has arrived, and does what is due. An error is one that no later agent would mend.
  Result<> step(Time now);
  [[nodiscard]] pollfd interest() const { return agent_ ? agent_->interest() : pollfd{.fd = -1}; }

  [[nodiscard]] const LatestState& latest() const { return latest_; }
  [[nodiscard]] const Hello& hello() const { return hello_; }
  [[nodiscard]] bool is_up() const { return agent_.has_value(); }
  [[nodiscard]] int restarts() const { return restarts_; }
  /// How long the driver's start has taken the agent.
  [[nodiscard]] Seconds start_time() const { return start_time_; }
  /// Every GPU that opened has been read since then, and has been examined.
  [[nodiscard]] bool has_read_all_since(Time time) const;
  /// What is wrong now, for the log. An error's text does not change while its cause lasts.
  [[nodiscard]] std::vector<Error> problems() const;

 private:
  struct Examination {
    std::optional<int> request;
    Time due;
    bool done_once = false;
  };

  void start(Time now);
  void retire(Time now, std::optional<Error> loss);
  Result<> begin_watching(const Hello& hello);
  void examine(Time now);
  [[nodiscard]] bool should_reopen(Time now) const;

  const Options& options_;
  LatestState latest_;
  Hello hello_;
  bool has_had_a_hello_ = false;

  std::optional<Peer> agent_;
  /// One that is stuck in the kernel outlives SIGKILL. Until it has gone no other is started, or they would
  /// pile up behind the same lock. Only one that still worked when it was retired gets a successor.
  std::vector<int> dying_pids_;
  std::optional<Error> loss_;
  std::vector<int> requests_;
  /// By UUID. A GPU has one request out at a time, so that a hung one holds up no other.
  std::map<std::string, Examination> examinations_;
  Time started_;
  Seconds start_time_{0};
  StartNotice start_notice_;
  Time last_step_;
  Seconds silence_{0};
  Time next_start_;
  Seconds pause_{0};
  int restarts_ = 0;
};

}  // namespace gputare::monitor
