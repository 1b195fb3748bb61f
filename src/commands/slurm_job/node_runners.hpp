#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "commands/slurm_job/frames.hpp"
#include "commands/slurm_job/node_clock.hpp"
#include "commands/slurm_job/protocol.hpp"
#include "commands/slurm_job/step.hpp"
#include "session/client/supervisor.hpp"

namespace gputare {

/// What the supervisor knows of one node's node runner.
struct Post {
  enum class State { starting, serving, silent, failed_to_start, gone };

  std::string node;
  /// Its place in `NodeRunners::posts`.
  std::size_t index = 0;
  std::size_t step = 0;
  State state = State::starting;
  /// Why it is not serving.
  Error loss;
  /// To the last order. One that cannot answer gets an error here.
  std::optional<Answer> answer;
  Time answered_at;

  FrameReader frames;
  NodeClock clock;
  /// By `NodeRunners`' own count of the time that it has listened.
  Seconds heard_at{0};
};

/// The supervisor's handle on the node runners of a job. It works inside the supervisor's poll, so a
/// supervisor has one at a time.
class NodeRunners {
 public:
  struct Listener {
    /// In the supervisor's time.
    std::function<void(const Post&, const Event&)> on_event;
    std::function<void(const Post&, Obstacles)> on_obstacles;
    std::function<void(const Post&, std::string text)> on_notice;
    /// A node runner has gone or fallen silent, or some of its reports were lost.
    std::function<void(const Post&, const Error&)> on_trouble;
  };

  /// How `ask` waits.
  struct Patience {
    /// Beyond the time that the node runners' own deadlines allow.
    Seconds extra{0};
    /// A signal, or any node's error, ends the wait. Other nodes may then have no answer.
    bool gives_up = true;
    /// Called after each poll. True ends the wait.
    std::function<bool()> is_enough;
  };

  NodeRunners(Supervisor& supervisor, const Options& options, Listener listener = {});
  /// Dismisses them, and waits a moment for those that can still hear.
  ~NodeRunners();
  NodeRunners(const NodeRunners&) = delete;
  NodeRunners& operator=(const NodeRunners&) = delete;

  /// Returns when each node runner has started or failed to, or after `limit`. See `all_well` for which.
  Result<> start(const Allocation& job, RunnerConfig config, Seconds limit,
                 Supervisor::Interruptible interruptible = Supervisor::Interruptible::yes);
  /// Measures the clocks, and starts the heartbeat. Every node runner must have started.
  Result<> synchronise();

  void ask(Order order, const Patience& patience);
  /// For the missions that a node runner carries out unasked.
  void await_answers(const Patience& patience);

  /// The interruption, or the first error among the answers, which names all nodes that had it.
  [[nodiscard]] Result<> all_well() const;
  [[nodiscard]] const std::vector<Post>& posts() const { return posts_; }

 private:
  static constexpr const char* see_slurmd = "look at the node with sinfo -R, and in its slurmd log";

  Result<> launch(const Allocation& job, const RunnerConfig& config);
  Result<> await_start(Seconds limit, Supervisor::Interruptible interruptible);
  void expect_answers(int id);
  void ping();

  // In deputies_listening.cpp.
  void wake(Seconds waited);
  void take_line(std::string_view line);
  void take_report(Post& post, Report& report);
  void take_pong(Post& post, const Pong& pong);
  void notice_end(std::size_t step);
  void notice_silence();
  void lose(Post& post, Post::State state, Error why);
  void settle(Post& post, Answer answer);

  Supervisor& supervisor_;
  const Options& options_;
  Listener listener_;
  std::vector<Step> steps_;
  std::vector<Post> posts_;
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
};

}  // namespace gputare
