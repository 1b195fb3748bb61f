#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "base/os/signals.hpp"
#include "session/client/agent_client.hpp"
#include "session/config/options.hpp"

namespace gputare {

/// The description of this host that an agent, a keeper and the daemon all start from.
Open host_setup(const Options& options);

struct CpuTimes {
  Seconds user{0};
  Seconds system{0};
};

/// The process that the user started, as an event loop over its signals, its children and its agent.
/// It never loads a driver, and never waits without a deadline.
class Supervisor {
 public:
  enum class Interruptible { no, yes };

  explicit Supervisor(const Options& options);

  /// Starts the agent and waits for its hello. One driver call may take `patience`, and the driver's start
  /// has its own limit. If `deadline` is given, it ends the wait in any case, and it may move meanwhile.
  Result<> open(Seconds patience, const std::function<Time()>& deadline = {});
  /// Starts a new agent in order to reach a keeper, and does not wait for the agent to open the GPUs.
  Result<> replace_agent();
  /// Ends the agent. If the agent has a keeper, that keeper then restores the settings by itself.
  void dismiss_agent() { agent_.dismiss(); }

  /// Sends a request without waiting for its reply.
  int send(Request::Body request) { return agent_.send(std::move(request)); }
  /// Sends a request and waits for its reply. If no reply comes within `limit`, the reply's error names the
  /// driver call that hangs. The time that the driver takes to start does not count.
  Reply exchange(Request::Body request, Seconds limit, Interruptible interruptible);
  /// Calls `exchange`, for a request whose reply says only whether it succeeded.
  Result<> ask(Request::Body request, Seconds limit, Interruptible interruptible) {
    return exchange(std::move(request), limit, interruptible).result();
  }

  /// Waits until something happens, or until the deadline, and handles it. The descriptors in `wanted` also
  /// end this one wait.
  void poll(Time deadline, std::vector<pollfd> wanted = {});
  /// Handles the signals that have arrived, without waiting.
  void handle_signals();
  /// Makes these signals, and no others, unable to interrupt the supervisor.
  void set_ignored_signals(std::set<int> numbers) { ignored_signals_ = std::move(numbers); }

  /// Forks this process, which has one thread, and so needs no exec. It returns what `fork` does.
  int fork_copy();
  /// The CPU time of the children that have been reaped, without that of the copies.
  [[nodiscard]] CpuTimes cpu_times_of_children() const;
  /// The CPU time of the copy that was reaped last.
  [[nodiscard]] Seconds cost_of_last_copy() const { return cost_of_last_copy_; }

  [[nodiscard]] bool has_slow_calls() const { return !agent_.slow_calls().empty(); }

  /// Subscribes to the agent's events.
  Subscription on_event(AgentClient::EventCallback callback) { return agent_.on_event(std::move(callback)); }
  /// Subscribes to signals. A signal for which any callback returns true is not an interruption.
  Subscription on_signal(std::function<bool(const Signal&)> callback) {
    return signal_subscribers_.add(std::move(callback));
  }
  /// Subscribes to the children that end or are continued.
  Subscription on_child(std::function<void(int pid, int wait_status)> callback) {
    return child_subscribers_.add(std::move(callback));
  }
  /// Subscribes to changes in the total time that has been allowed for starting the driver.
  Subscription on_start_time(std::function<void(Seconds allowed)> callback) {
    return start_time_subscribers_.add(std::move(callback));
  }
  /// Subscribes to the end of each poll's wait. The callback gets the time that was spent listening.
  Subscription on_wake(std::function<void(Seconds waited)> callback) {
    return wake_subscribers_.add(std::move(callback));
  }
  /// Makes each poll also wait for the descriptors that the callback returns.
  Subscription also_wait_for(std::function<std::vector<pollfd>()> callback) {
    return descriptor_sources_.add(std::move(callback));
  }

  /// `who` and `status` show what ps would. Otherwise other users' processes lose their arguments.
  void set_shows_all_arguments(bool shows) { agent_.set_shows_all_arguments(shows); }
  /// For the commands that show every GPU, whatever the visibility variables say. Call it before `open`.
  void show_all_gpus() { shows_all_gpus_ = true; }

  [[nodiscard]] const NodeState& node() const { return node_; }
  [[nodiscard]] const SignalQueue& signals() const { return signals_; }
  /// Set once the agent has died or fallen silent.
  [[nodiscard]] const std::optional<Error>& agent_loss() const { return agent_.loss(); }
  /// Describes the oldest driver call that has hung for `age` or longer on one of these GPUs.
  [[nodiscard]] std::optional<Error> hung_call(const std::vector<std::string>& gpus, Seconds age) const {
    return agent_.hung_call(gpus, age);
  }
  /// How long the driver's start took the agent, to within a heartbeat.
  [[nodiscard]] Seconds start_time() const { return agent_.start_time(); }
  /// The signal that told gputare to stop while no command was there to take it.
  [[nodiscard]] std::optional<int> interruption() const { return interruption_; }
  /// Returns an error once there is an interruption, or the agent is lost.
  [[nodiscard]] Result<> can_go_on() const;

 private:
  [[nodiscard]] Open setup() const;
  Reply await_reply(Request::Body request, const std::function<Time()>& deadline,
                    Interruptible interruptible);
  void receive_from_agent(Seconds waited);
  void allow_for_start(Seconds more);
  [[nodiscard]] bool is_taken(const Signal& signal) const;
  void reap_children();

  const Options& options_;
  bool shows_all_gpus_ = false;
  SignalQueue signals_;
  NodeState node_;
  AgentClient agent_{options_, node_};
  Seconds allowed_for_starts_{0};
  StartNotice start_notice_;
  std::set<int> ignored_signals_;
  std::optional<int> interruption_;
  std::set<int> copies_;
  CpuTimes times_of_copies_;
  Seconds cost_of_last_copy_{0};
  Subscribers<bool(const Signal&)> signal_subscribers_;
  Subscribers<void(int, int)> child_subscribers_;
  Subscribers<void(Seconds)> start_time_subscribers_;
  Subscribers<void(Seconds)> wake_subscribers_;
  Subscribers<std::vector<pollfd>()> descriptor_sources_;
};

}  // namespace gputare
