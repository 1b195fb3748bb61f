#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "commands/slurm_job/protocol.hpp"
#include "commands/slurm_job/srun_step.hpp"
#include "session/client/supervisor.hpp"

namespace gputare {

/// Estimates from round trips how far a node's clock is ahead of the supervisor's.
class NodeClock {
 public:
  /// The node read `theirs` at some moment between `sent` and `received`.
  void measure(Time sent, Time theirs, Time received) {
    least_ = std::max(least_.value_or(theirs - received), theirs - received);
    most_ = std::min(most_.value_or(theirs - sent), theirs - sent);
    offset_ = *least_ + (*most_ - *least_) / 2;
  }

  /// Takes the place of `measure` once events are being converted. The offset then moves only when the clocks
  /// have plainly drifted apart, since the events of one tick must keep one time.
  void follow(Time sent, Time theirs, Time received) {
    if (offset_ < theirs - received - tolerated_drift) offset_ = theirs - received;
    if (offset_ > theirs - sent + tolerated_drift) offset_ = theirs - sent;
  }

  [[nodiscard]] BootClock::duration offset() const { return offset_; }
  [[nodiscard]] Time to_ours(Time theirs) const { return std::max(theirs - offset_, Time{}); }

 private:
  static constexpr BootClock::duration tolerated_drift = 10ms;

  std::optional<BootClock::duration> least_;
  std::optional<BootClock::duration> most_;
  BootClock::duration offset_{0};
};

/// What the supervisor knows of the node runner on one node.
struct Runner {
  enum class State { starting, serving, silent, failed_to_start, gone };

  std::string node;
  /// The runner's position in `NodeRunners::runners`.
  std::size_t index = 0;
  std::size_t step = 0;
  State state = State::starting;
  /// Why the runner is not serving.
  Error loss;
  /// The answer to the last order. A runner that cannot answer gets an error here.
  std::optional<Answer> answer;
  Time answered_at;
  bool has_onlookers = false;

  FrameReader frames;
  NodeClock clock;
  /// When the runner was last heard, counted in the time that `NodeRunners` has spent listening.
  Seconds heard_at{0};
};

/// The supervisor's handle on the node runners of a job. It does its work inside the supervisor's poll.
class NodeRunners {
 public:
  struct Listener {
    /// Gets each event, with its time converted to the supervisor's clock.
    std::function<void(const Runner&, const Event&)> on_event;
    std::function<void(const Runner&, Obstacles)> on_obstacles;
    std::function<void(const Runner&, std::string text)> on_notice;
    /// A node runner has gone or fallen silent, or some of its reports were lost.
    std::function<void(const Runner&, const Error&)> on_trouble;
    std::function<void(const Runner&, const std::string& encoded)> on_view;
  };

  /// How `ask` waits.
  struct Patience {
    /// The time to allow beyond what the node runners' own deadlines need.
    Seconds extra{0};
    /// A signal, or any node's error, ends the wait. Other nodes may then have no answer.
    bool gives_up = true;
    /// Called after each poll. True ends the wait.
    std::function<bool()> is_enough;
  };

  NodeRunners(Supervisor& supervisor, const Options& options, Listener listener = {});
  /// Dismisses the node runners, and waits a moment for those that can still be reached.
  ~NodeRunners();
  NodeRunners(const NodeRunners&) = delete;
  NodeRunners& operator=(const NodeRunners&) = delete;

  /// Returns when each node runner has started or failed to, or after `limit`. `all_well` then tells whether
  /// all started.
  Result<> start(const Allocation& job, RunnerConfig config, Seconds limit,
                 Supervisor::Interruptible interruptible = Supervisor::Interruptible::yes);
  /// Measures the clocks, and starts the heartbeat. Every node runner must have started.
  Result<> synchronise();

  void ask(Order order, const Patience& patience);
  /// Sends an order that has no answer.
  void tell(const Order& order);
  /// Waits for the answers to the last order, or to the work that a node runner does unasked in its mode.
  void await_answers(const Patience& patience);

  /// Returns the interruption, or else the first error among the answers, with the names of all nodes that
  /// had that error.
  [[nodiscard]] Result<> all_well() const;
  [[nodiscard]] const std::vector<Runner>& runners() const { return runners_; }

 private:
  static constexpr const char* see_slurmd = "look at the node with sinfo -R, and in its slurmd log";

  Result<> launch(const Allocation& job, const RunnerConfig& config);
  Result<> await_start(Seconds limit, Supervisor::Interruptible interruptible);
  void expect_answers(int id);
  void ping();

  [[nodiscard]] std::vector<pollfd> interests() const;
  void wake(Seconds waited);
  void take_line(std::string_view line);
  void take_report(Runner& runner, Report& report);
  void take_pong(Runner& runner, const Pong& pong);
  void notice_end(std::size_t step);
  void notice_silence();
  void lose(Runner& runner, Runner::State state, Error why);
  void settle(Runner& runner, Answer answer);

  Supervisor& supervisor_;
  const Options& options_;
  Listener listener_;
  std::vector<SrunStep> steps_;
  std::vector<Runner> runners_;
  std::map<std::string, std::size_t, std::less<>> index_by_node_;
  std::size_t starting_ = 0;

  int last_id_ = 0;
  int awaited_id_ = 0;
  std::size_t unanswered_ = 0;
  std::optional<Time> first_error_at_;

  /// Set once the heartbeat runs.
  std::optional<Seconds> ping_period_;
  int ping_id_ = 0;
  Time pinged_at_;
  Seconds listened_{0};
  Subscription descriptors_;
  Subscription wakes_;
};

}  // namespace gputare
