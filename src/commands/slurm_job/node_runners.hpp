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

/// What the lead knows of one node's deputy.
struct Post {
  enum class State { starting, serving, silent, failed_to_start, gone };

  std::string node;
  /// Its place in `Deputies::posts`.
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
  /// By `Deputies`' own count of the time that it has listened.
  Seconds heard_at{0};
};

/// The lead's handle on the deputies of a job. It works inside the lead's pump, so a lead has one at a time.
class Deputies {
 public:
  struct Listener {
    /// In the lead's time.
    std::function<void(const Post&, const Event&)> on_event;
    std::function<void(const Post&, Obstacles)> on_obstacles;
    std::function<void(const Post&, std::string text)> on_notice;
    /// A deputy has gone or fallen silent, or some of its reports were lost.
    std::function<void(const Post&, const Error&)> on_trouble;
  };

  /// How `ask` waits.
  struct Patience {
    /// Beyond the time that the deputies' own deadlines allow.
    Seconds extra{0};
    /// A signal, or any node's error, ends the wait. Other nodes may then have no answer.
    bool gives_up = true;
    /// Called after each pump. True ends the wait.
    std::function<bool()> is_enough;
  };

  Deputies(Lead& lead, const Options& options, Listener listener = {});
  /// Dismisses them, and waits a moment for those that can still hear.
  ~Deputies();
  Deputies(const Deputies&) = delete;
  Deputies& operator=(const Deputies&) = delete;

  /// Returns when each deputy has started or failed to, or after `limit`. See `all_well` for which.
  Result<> start(const Allocation& job, Brief brief, Seconds limit,
                 Lead::Interruptible interruptible = Lead::Interruptible::yes);
  /// Measures the clocks, and starts the heartbeat. Every deputy must have started.
  Result<> synchronise();

  void ask(Order order, const Patience& patience);
  /// For the missions that a deputy carries out unasked.
  void await_answers(const Patience& patience);

  /// The interruption, or the first error among the answers, which names all nodes that had it.
  [[nodiscard]] Result<> all_well() const;
  [[nodiscard]] const std::vector<Post>& posts() const { return posts_; }

 private:
  static constexpr const char* see_slurmd = "look at the node with sinfo -R, and in its slurmd log";

  Result<> launch(const Allocation& job, const Brief& brief);
  Result<> await_start(Seconds limit, Lead::Interruptible interruptible);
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

  Lead& lead_;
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
