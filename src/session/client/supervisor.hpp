#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/os/signals.hpp"
#include "record/model/gpu_state.hpp"
#include "session/client/peer.hpp"
#include "session/client/slow_start.hpp"
#include "session/config/options.hpp"

namespace gputare {

/// What an agent, a keeper and the daemon are all told of this host.
Open host_setup(const Options& options);

/// The process that the user started, as an event loop over its signals, its children and its agent.
/// It never loads a driver, and never waits without a deadline.
class Supervisor {
 public:
  enum class Interruptible { no, yes };

  explicit Supervisor(const Options& options);
  ~Supervisor();
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;

  /// Starts the agent and waits for its hello. One driver call may take `patience`, and the driver's start
  /// has its own limit. A `deadline`, which `on_start_time` may move, ends the wait whatever it is for.
  Result<> open(Seconds patience, const std::function<Time()>& deadline = {});
  /// Starts another agent, to reach a keeper through, and does not wait for it to open the GPUs.
  Result<> replace_agent();

  int send(Request::Body request);
  /// Sends a request and waits for its reply. Past `limit`, the error names the driver call that hangs.
  /// The time that the driver takes to start does not count.
  Result<> ask(Request::Body request, Seconds limit, Interruptible interruptible);

  /// Waits until something happens, or until the deadline, and handles it. `wanted` end this one wait too.
  void poll(Time deadline, std::vector<pollfd> wanted = {});
  /// The part of that which takes the signals that have arrived.
  void handle_signals();
  /// Ends the agent. Its keeper, if any, then restores by itself.
  void dismiss_agent();

  [[nodiscard]] const NodeState& node() const { return node_; }
  [[nodiscard]] const SignalQueue& signals() const { return signals_; }

  /// Set once the agent has died or fallen silent.
  [[nodiscard]] const std::optional<Error>& agent_loss() const { return agent_loss_; }
  /// The oldest driver call that has hung for `age` or longer on one of these GPUs.
  [[nodiscard]] std::optional<Error> hung_call(const std::vector<std::string>& gpus, Seconds age) const;
  /// How long the driver's start took the agent, to within a heartbeat.
  [[nodiscard]] Seconds start_time() const { return start_time_; }
  /// The signal that told us to stop while no command was there to take it.
  [[nodiscard]] std::optional<int> interruption() const { return interruption_; }
  /// An error once there is an interruption, or the agent is lost.
  [[nodiscard]] Result<> can_go_on() const;

  /// For `who` and `status`, which show what ps would. Otherwise other users' processes lose their arguments.
  bool shows_all_arguments = false;
  /// Gets each of the agent's events after `node()` has; `sampled` is set if it is a sample.
  std::function<void(const Event&, const GpuState* sampled)> on_event;
  /// Signals go here first. One that it takes interrupts nothing.
  std::function<bool(const Signal&)> on_signal;
  /// A child has ended, or has been continued.
  std::function<void(int pid, int wait_status)> on_child;
  /// Gets all the time that has been allowed for the driver's starts so far, whenever that changes.
  std::function<void(Seconds allowed)> on_start_time;
  /// More descriptors that end a poll's wait.
  std::function<std::vector<pollfd>()> also_wait_for;
  /// Called in each poll, with the time that was spent listening.
  std::function<void(Seconds waited)> on_wake;

 private:
  [[nodiscard]] Open setup() const;

  Result<> start_agent();
  Result<> await_reply(Request::Body request, const std::function<Time()>& deadline,
                       Interruptible interruptible);
  void follow_start();
  void allow_for_start(Seconds more);
  void reap_children();
  void listen_to_agent(Seconds waited);

  const Options& options_;
  unsigned uid_;
  SignalQueue signals_;
  std::optional<Peer> agent_;
  NodeState node_;
  Seconds silence_{0};
  Seconds start_time_{0};
  Seconds allowed_for_starts_{0};
  StartNotice start_notice_;
  std::optional<Error> agent_loss_;
  std::optional<int> interruption_;
};

}  // namespace gputare
