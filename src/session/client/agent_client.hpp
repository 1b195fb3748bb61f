#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "record/model/gpu_state.hpp"
#include "record/model/message.hpp"
#include "session/client/peer.hpp"
#include "session/client/subscription.hpp"
#include "session/config/options.hpp"

namespace gputare {

/// The connection to this node's agent. It folds the agent's events into a `NodeState`, passes them on to
/// subscribers, and notices when the agent dies or falls silent. Its owner runs the event loop: wait for
/// `interest`, then call `receive`.
class AgentClient {
 public:
  /// The node state is updated before the callback runs. `sampled` is set if the event is a GPU's sample.
  using EventCallback = std::function<void(const Event&, const GpuState* sampled)>;

  AgentClient(const Options& options, NodeState& node);
  ~AgentClient() { dismiss(); }
  AgentClient(const AgentClient&) = delete;
  AgentClient& operator=(const AgentClient&) = delete;

  /// Starts an agent, after dismissing the previous one. The first request to an agent must be `Open`.
  Result<> start();
  /// Ends the agent. If the agent has a keeper, that keeper then restores the settings by itself.
  void dismiss();
  /// Ends the agent, but kills it after only `patience`. Returns its PID if the caller has yet to reap it.
  std::optional<int> abandon(Seconds patience);

  /// Returns the request's id, or 0 if there is no agent.
  int send(Request::Body request) { return agent_ ? agent_->send(std::move(request)) : 0; }
  std::optional<Reply> take_reply(int id) { return agent_ ? agent_->take_reply(id) : std::nullopt; }

  [[nodiscard]] pollfd interest() const { return agent_ ? agent_->interest() : pollfd{.fd = -1}; }
  /// Handles what has arrived. `waited` is the time spent listening since the last call.
  void receive(Seconds waited);
  /// An owner that reaps all of its children itself reports each exit here.
  void note_exit(int pid, int wait_status);

  Subscription on_event(EventCallback callback) { return subscribers_.add(std::move(callback)); }
  /// By default, other users' processes lose their arguments, so that those never reach a record.
  void set_shows_all_arguments(bool shows) { shows_all_arguments_ = shows; }

  /// Whether an agent has been started and not yet dismissed. The agent may be lost all the same.
  [[nodiscard]] bool is_started() const { return agent_.has_value(); }
  /// Set once the agent has died or fallen silent.
  [[nodiscard]] const std::optional<Error>& loss() const { return loss_; }
  [[nodiscard]] bool is_silent() const { return loss_ && agent_ && !agent_->closed(); }
  /// The driver calls that had not returned at the agent's last heartbeat.
  [[nodiscard]] std::span<const SlowCall> slow_calls() const;
  /// Describes the oldest driver call that has hung for `age` or longer on one of these GPUs.
  [[nodiscard]] std::optional<Error> hung_call(const std::vector<std::string>& gpus, Seconds age) const;
  /// How long the agent has been waiting for the driver to start, if it is waiting now.
  [[nodiscard]] std::optional<Seconds> time_in_start() const;
  /// How long the driver's start took this agent, to within a heartbeat.
  [[nodiscard]] Seconds start_time() const { return start_time_; }

 private:
  void dispatch(const Event& received);

  const Options& options_;
  NodeState& node_;
  unsigned uid_;
  bool shows_all_arguments_ = false;
  std::optional<Peer> agent_;
  Subscribers<void(const Event&, const GpuState*)> subscribers_;
  Seconds silence_{0};
  Seconds start_time_{0};
  std::optional<Error> loss_;
};

/// The part of the time since `start` that counts as listening. A gap longer than one wait means that this
/// process was frozen, most likely together with its helpers, so the gap does not count as their silence.
Seconds time_listened(Time start, Time now);

/// What to check when an agent falls silent.
constexpr const char* silent_agent_advice =
    "it is stopped, or stuck in the kernel: look for GPU errors in dmesg";

// Without persistence mode, NVIDIA's driver takes 25 to 35 s to start on a healthy node of eight GPUs.

/// A start that takes this long is worth a message to the user.
constexpr Seconds slow_start = 2s;

/// The error for a time limit that ran out during the driver's start, when nothing shows that the driver
/// hangs.
Error unfinished_start(Seconds age);
/// The note for a start that has ended, but took long.
Error finished_slow_start(Seconds duration);

/// Tells the user, once, that gputare is waiting for the driver to start.
class StartNotice {
 public:
  void note(Seconds age);

 private:
  bool told_ = false;
};

}  // namespace gputare
