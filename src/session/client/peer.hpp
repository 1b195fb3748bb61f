#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "base/os/child_process.hpp"
#include "record/model/message.hpp"

namespace gputare {

using EventSink = std::function<void(const Event&)>;

/// The handle on a helper process, such as an agent or a load worker. No function here waits without a
/// deadline.
class Peer {
 public:
  static Result<Peer> start(const char* role);

  /// Returns the request's id.
  int send(Request::Body body);
  /// Passes the events that have arrived to `sink`. Returns false if no message of any kind had arrived.
  bool drain(const EventSink& sink);
  std::optional<Reply> take_reply(int id);

  [[nodiscard]] int pid() const { return process_.pid; }
  [[nodiscard]] pollfd interest() const { return process_.link.interest(); }
  [[nodiscard]] bool closed() const { return process_.link.closed(); }
  /// The driver calls that had not returned at the peer's last heartbeat.
  [[nodiscard]] const std::vector<SlowCall>& slow_calls() const { return slow_calls_; }

  /// A caller that reaps all of its children itself reports the peer's exit here.
  void note_exit(int wait_status) { wait_status_ = wait_status; }
  /// Says how the peer ended. Call it only once the link is `closed`.
  Error explain_loss();

  /// Asks the peer to end, ahead of `dismiss`, so that several peers can end side by side.
  void hang_up() { process_.link.hang_up(); }
  /// Closes the link, which asks the process to end, and kills the process if it is still there after
  /// `patience`. Returns false if it had to be killed, and so has not been reaped.
  bool end_within(Seconds patience);
  /// Ends the process, allowing it half a second and `grace`.
  void dismiss(Seconds grace = 0s);

 private:
  Peer(const char* role, HelperProcess process) : role_(role), process_(std::move(process)) {}

  const char* role_;
  HelperProcess process_;
  int last_id_ = 0;
  std::map<int, Reply> replies_;
  std::vector<SlowCall> slow_calls_;
  std::optional<std::string> crashed_call_;
  std::optional<int> wait_status_;
};

}  // namespace gputare
