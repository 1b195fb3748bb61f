#pragma once

#include <optional>
#include <set>

#include "base/os/child_process.hpp"
#include "node/agent/outbox.hpp"

namespace gputare {

/// The agent's link to its keeper. The keeper starts with the first request that needs it, and its answers
/// are passed on to the supervisor.
class KeeperLink {
 public:
  explicit KeeperLink(Outbox& outbox) : outbox_(outbox) {}

  void forward(const Open& setup, const Request& request);
  /// Passes on what has arrived, and returns the descriptor to wait for.
  pollfd relay();
  /// Makes the keeper restore the settings. If the keeper has been killed, a new keeper restores them.
  void hang_up();

 private:
  void take(Message message);
  void report_loss();
  void recover_by_new_keeper();

  Outbox& outbox_;
  std::optional<HelperProcess> keeper_;
  std::set<int> unanswered_;
  bool holds_settings_ = false;
  Open setup_;
  /// The lock that a new keeper would have to undo. It is set from the request until the lock stands, is
  /// denied or is released.
  std::optional<Lock> at_stake_;
};

}  // namespace gputare
