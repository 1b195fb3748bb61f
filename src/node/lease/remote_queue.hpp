#pragma once

#include <optional>

#include "base/os/link.hpp"
#include "record/model/host_view.hpp"

namespace gputare {

/// The node's queue, for a command in a container that lacks the node's state folder. The daemon stands in
/// that queue for it. A daemon that goes away, or does not answer in time, is given up for good.
class RemoteQueue {
 public:
  RemoteQueue(Link link, Seconds patience) : link_(std::move(link)), patience_(patience) {}

  void tell(const QueueCall& call);
  /// Waits for the answer. It is empty once the daemon has been given up.
  QueueNews ask(const QueueCall& call);
  /// Why the node wants the hold to end, if it does. It never waits.
  std::optional<HoldEnd> hold_end();
  /// As of the last call of `ask` or `hold_end`.
  [[nodiscard]] bool has_onlookers() const { return has_onlookers_ && !is_lost(); }

  [[nodiscard]] bool is_lost() const { return link_.closed(); }

 private:
  /// Reads what has arrived, as far as the next answer.
  std::optional<QueueNews> receive();

  Link link_;
  Seconds patience_;
  std::optional<HoldEnd> hold_end_;
  bool has_onlookers_ = false;
};

}  // namespace gputare
