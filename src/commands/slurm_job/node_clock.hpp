#pragma once

#include <algorithm>
#include <optional>

#include "base/time.hpp"

namespace gputare {

/// How far a node's clock is ahead of the supervisor's, from round trips.
class NodeClock {
 public:
  /// The node read `theirs` at some moment between `sent` and `received`.
  void measure(Time sent, Time theirs, Time received) {
    least_ = std::max(least_.value_or(theirs - received), theirs - received);
    most_ = std::min(most_.value_or(theirs - sent), theirs - sent);
    offset_ = *least_ + (*most_ - *least_) / 2;
  }

  /// The same once times have been converted. The offset moves only when the clocks have plainly drifted
  /// apart, since the events of one tick must keep one time.
  void follow(Time sent, Time theirs, Time received) {
    if (offset_ < theirs - received - tolerated_drift) offset_ = theirs - received;
    if (offset_ > theirs - sent + tolerated_drift) offset_ = theirs - sent;
  }

  [[nodiscard]] BootClock::duration offset() const { return offset_; }
  [[nodiscard]] Time to_ours(Time theirs) const { return std::max(theirs - offset_, Time{}); }

 private:
  static constexpr BootClock::duration tolerated_drift = 10ms;

  std::optional<BootClock::duration> least_;
  std::optional<BootClock::duration> most_;
  BootClock::duration offset_{0};
};

}  // namespace gputare
