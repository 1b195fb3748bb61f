#include "node/lease/remote_queue.hpp"

#include <array>

#include "base/os/user.hpp"
#include "record/codec/codec.hpp"

namespace gputare {

void RemoteQueue::tell(const QueueCall& call) {
  if (!is_lost()) link_.send(encode(call));
}

QueueNews RemoteQueue::ask(const QueueCall& call) {
  tell(call);
  const Time deadline = after(BootClock::now(), patience_);
  while (true) {
    // This process may have been stopped, so what has arrived is read before the deadline is judged.
    const bool is_late = BootClock::now() >= deadline;
    if (auto answer = receive()) return std::move(*answer);
    if (is_late) link_.hang_up();
    if (is_lost()) return {};
    std::array wanted{link_.interest()};
    wait_for_any(wanted, deadline);
  }
}

std::optional<HoldEnd> RemoteQueue::hold_end() {
  receive();
  return hold_end_;
}

std::optional<QueueNews> RemoteQueue::receive() {
  link_.flush();
  while (const auto line = link_.receive()) {
    auto news = decode_queue_news(*line);
    if (!news) continue;
    // The daemon names only our own user and root, and a user namespace has another number for our own.
    for (SeenLock& lock : news->locks)
      if (lock.uid != SeenLock::anonymous_uid && lock.uid != 0) lock.uid = invoking_uid();
    hold_end_ = news->hold_end;
    has_onlookers_ = news->has_onlookers;
    if (news->is_answer) return std::move(*news);
  }
  return std::nullopt;
}

}  // namespace gputare
