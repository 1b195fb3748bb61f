#pragma once

#include <optional>

#include "node/driver/amd/gpu_metrics.hpp"
#include "record/model/sample.hpp"

namespace gputare::amd {

/// Maps the bits of `indep_throttle_status` to throttle reasons. `critical` is the hotspot's limit, where
/// hwmon gives one.
ThrottleReasons reasons_from_bits(std::uint64_t bits, const Reading<Celsius>& hotspot,
                                  const Reading<Celsius>& critical);

struct Throttling {
  Reading<ThrottleReasons> reasons = Missing::not_supported;
  Reading<Seconds> power_capped_time = Missing::not_supported;
  Reading<Seconds> thermal_time = Missing::not_supported;
  Reading<Seconds> power_brake_time = Missing::not_supported;
};

/// Turns residency counters, which wrap and hold large totals even on an idle GPU, into the reasons
/// since the previous sample and into times that do not wrap.
class ResidencyTracker {
 public:
  Throttling update(const Residencies& now);

 private:
  /// The ticks during which any limit of one kind held.
  class Total {
   public:
    /// Returns how many ticks the total gained: `not_read` at first, `counter_reset` if it fell.
    Reading<std::uint64_t> advance(const Residencies::Group& now);
    [[nodiscard]] Reading<Seconds> time() const;

   private:
    Residencies::Group previous_;
    std::optional<std::uint64_t> ticks_;
  };

  Total all_, power_, heat_, prochot_;
};

}  // namespace gputare::amd
