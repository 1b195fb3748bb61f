#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/reading.hpp"
#include "base/units.hpp"
#include "record/model/sample.hpp"

namespace gputare::amd {

/// An unsigned field with its width, which decides where it wraps.
struct RawCounter {
  std::uint64_t value = 0;
  /// The mask has every bit of the field set.
  std::uint64_t mask = 0;
};

/// For how many firmware ticks each limit has held the clock down. Limits of one kind may overlap.
struct Residencies {
  using Group = std::array<std::optional<RawCounter>, 3>;

  /// All ticks, about one a millisecond. APUs do not give it.
  std::optional<RawCounter> ticks;
  Group power;
  Group heat;
  Group prochot;
};

/// One firmware sample. What the table lacks, or marks as not available, is `not_supported`.
struct GpuMetrics {
  int format = 0;
  int content = 0;
  /// If false, only the version was read.
  bool understood = false;

  Reading<Celsius> temperature = Missing::not_supported;
  Reading<Watts> power = Missing::not_supported;
  Reading<Ratio> busy = Missing::not_supported;
  Reading<Ratio> memory_busy = Missing::not_supported;
  Reading<Megahertz> clock = Missing::not_supported;
  Reading<Megahertz> memory_clock = Missing::not_supported;
  /// The energy counter, whose unit depends on the chip.
  std::optional<std::uint64_t> energy;
  /// The table's `indep_throttle_status`.
  std::optional<std::uint64_t> throttle_bits;
  Residencies residencies;
};

/// Parses the bytes of a `gpu_metrics` file. They are `garbled` if they do not hold what their header
/// announces.
Reading<GpuMetrics> parse_gpu_metrics(std::string_view bytes);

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
