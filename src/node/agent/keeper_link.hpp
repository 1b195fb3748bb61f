#pragma once

#include <optional>
#include <set>

#include "base/os/helper_process.hpp"
#include "node/agent/outbox.hpp"

namespace gputare {

/// The agent's keeper. It starts with the first request that needs it, and its answers go on to the
/// supervisor.
class KeeperLink {
 public:
  explicit KeeperLink(Outbox& outbox) : outbox_(outbox) {}

  void forward(const Open& setup, const Request& request);
  /// Passes on what has arrived, and says what to wait for.
  pollfd relay();
  /// Makes the keeper restore. For one that has been killed, a new one does.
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
  /// From when it is asked for until it stands, or has been released.
  std::optional<Lock> at_stake_;
};

}  // namespace gputare
