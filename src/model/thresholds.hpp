#pragma once

#include "base/time.hpp"
#include "base/units.hpp"

namespace gputare {

/// Every figure that a rule compares against.
struct Thresholds {
  Ratio busy = percent(50);
  Ratio fully_busy = percent(90);
  /// Utilization lags by up to this long, so so much of each end of a busy stretch does not count.
  Seconds busy_edge = 1s;

  Ratio off_lock_share = percent(1);
  Ratio lock_tolerance_nvidia = percent(2);
  Ratio lock_tolerance_amd = percent(5);

  Ratio slow_clock{1.0 / 3};
  Seconds slow_clock_time = 1s;

  Seconds gap_time = 3s;
  Ratio gap_share = percent(5);

  Bytes unaccounted_memory = mebibytes(128);
  Bytes unaccounted_spread = mebibytes(32);

  /// Calls `visit(key, member)` for each. Records and config files use these keys.
  template <class Self, class Visit>
  static void for_each(Self& self, Visit&& visit) {
    visit("busy_ratio", self.busy);
    visit("fully_busy_ratio", self.fully_busy);
    visit("busy_edge_seconds", self.busy_edge);
    visit("off_lock_share_ratio", self.off_lock_share);
    visit("lock_tolerance_nvidia_ratio", self.lock_tolerance_nvidia);
    visit("lock_tolerance_amd_ratio", self.lock_tolerance_amd);
    visit("slow_clock_ratio", self.slow_clock);
    visit("slow_clock_seconds", self.slow_clock_time);
    visit("gap_seconds", self.gap_time);
    visit("gap_share_ratio", self.gap_share);
    visit("unaccounted_memory_bytes", self.unaccounted_memory);
    visit("unaccounted_spread_bytes", self.unaccounted_spread);
  }
};

}  // namespace gputare
