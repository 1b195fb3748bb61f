#pragma once

#include <array>
#include <optional>

#include "base/time.hpp"

namespace gputare {

/// When a recurring driver call is next due. It backs off while the call is slow, since calls hold a lock
/// that the benchmark needs too, and it never catches up in a burst.
class Pace {
 public:
  /// Starts anew, due at `start`, or at once.
  void restart(Seconds interval, Time start = {});

  [[nodiscard]] Time due() const { return due_; }
  /// Its cost alone would allow another call now.
  [[nodiscard]] bool rested(Time now) const { return now >= after(last_start_, least_period()); }

  void done(Time start, Time end);

 private:
  [[nodiscard]] Seconds least_period() const;

  Seconds interval_{0};
  Time due_;
  Time last_start_;
  /// The least of the last few is the call's cost; more than that is the host's scheduler.
  std::array<Seconds, 3> costs_{};
};

/// Allows something a few times in a row, and seldom in the long run.
class Allowance {
 public:
  bool take(Time now);

 private:
  Time spent_until_;
};

}  // namespace gputare
