#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/reading.hpp"
#include "base/units.hpp"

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

}  // namespace gputare::amd
