#include "base/os/doorbell.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace gputare {

void Doorbell::ring() {
  if (rung_.exchange(1) == 0) ::syscall(SYS_futex, &rung_, FUTEX_WAKE_PRIVATE, 1);
}

void Doorbell::wait() { sleep(nullptr); }

void Doorbell::wait_for(Seconds longest) {
  const auto span = std::chrono::ceil<std::chrono::nanoseconds>(std::clamp<Seconds>(longest, 0s, 24h));
  const timespec limit{.tv_sec = span / 1s, .tv_nsec = (span % 1s).count()};
  sleep(&limit);
}

void Doorbell::sleep(const timespec* longest) {
  ::syscall(SYS_futex, &rung_, FUTEX_WAIT_PRIVATE, 0, longest);
  rung_ = 0;
}

}  // namespace gputare
