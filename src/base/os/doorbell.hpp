#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>

#include "base/time.hpp"

namespace gputare {

/// Wakes one thread, at once or at its next wait. Use it in place of a condition variable's timed wait: built
/// for glibc before 2.30, that counts on the wall clock, and sleeps an hour more if the clock is set back by
/// one.
class Doorbell {
 public:
  void ring();
  /// Both kinds of wait may return early.
  void wait();
  void wait_for(Seconds longest);

 private:
  void sleep(const timespec* longest);

  std::atomic<std::uint32_t> rung_{0};
};

}  // namespace gputare
