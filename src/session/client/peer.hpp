#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "base/os/helper_process.hpp"
#include "record/model/message.hpp"

namespace gputare {

using EventSink = std::function<void(const Event&)>;

/// The supervisor's handle on an agent, a keeper or a worker. Nothing here waits without a deadline.
class Peer {
 public:
  static Result<Peer> start(const char* role);

  /// Returns the request's id.
  int send(Request::Body body);
  /// Hands what has arrived to `sink`. False if nothing had.
  bool drain(const EventSink& sink);
  std::optional<Result<>> take_reply(int id);

  [[nodiscard]] int pid() const { return process_.pid; }
  [[nodiscard]] pollfd interest() const { return process_.link.interest(); }
  [[nodiscard]] bool closed() const { return process_.link.closed(); }
  /// As of its last heartbeat.
  [[nodiscard]] const std::vector<SlowCall>& slow_calls() const { return slow_calls_; }

  /// For a caller that reaps all of its children itself.
  void note_exit(int wait_status) { wait_status_ = wait_status; }
  /// Once `closed`: how it went.
  Error explain_loss();

  /// Asks it to end, ahead of `dismiss`, so that several can end side by side.
  void hang_up() { process_.link.hang_up(); }
  /// Closes the link, which asks it to end, and gives it a moment, and `grace`, before it is killed.
  void dismiss(Seconds grace = 0s);

 private:
  Peer(const char* role, HelperProcess process) : role_(role), process_(std::move(process)) {}

  const char* role_;
  HelperProcess process_;
  int last_id_ = 0;
  std::map<int, Result<>> replies_;
  std::vector<SlowCall> slow_calls_;
  std::optional<std::string> crashed_call_;
  std::optional<int> wait_status_;
};

}  // namespace gputare
