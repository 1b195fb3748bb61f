#include "base/time.hpp"

#include <ctime>

namespace gputare {
namespace {

std::chrono::nanoseconds read_clock(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

}  // namespace

Time BootClock::now() { return Time{std::chrono::floor<duration>(read_clock(CLOCK_BOOTTIME))}; }

Seconds unix_now() { return std::chrono::floor<std::chrono::microseconds>(read_clock(CLOCK_REALTIME)); }

Seconds suspended_since_boot() {
  const auto awake = read_clock(CLOCK_MONOTONIC);
  return std::chrono::floor<std::chrono::milliseconds>(read_clock(CLOCK_BOOTTIME) - awake);
}

}  // namespace gputare
