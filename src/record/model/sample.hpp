#pragma once

#include <algorithm>
#include <cstdint>

#include "base/reading.hpp"
#include "base/time.hpp"
#include "base/units.hpp"

namespace gputare {

/// Why the clock is held down. The bits are NVML's; AMD's reasons are mapped to them.
struct ThrottleReasons {
  static constexpr std::uint64_t idle = 0x1;
  static constexpr std::uint64_t power_cap = 0x4;
  static constexpr std::uint64_t hardware_slowdown = 0x8;  // also flashes during a clock change
  static constexpr std::uint64_t sync_boost = 0x10;
  static constexpr std::uint64_t software_thermal = 0x20;
  static constexpr std::uint64_t hardware_thermal = 0x40;
  static constexpr std::uint64_t power_brake = 0x80;
  static constexpr std::uint64_t thermal = software_thermal | hardware_thermal;

  std::uint64_t bits;

  [[nodiscard]] constexpr bool any_of(std::uint64_t mask) const { return (bits & mask) != 0; }
  bool operator==(const ThrottleReasons&) const = default;
};

/// The readings of one GPU at one moment. record/model/telemetry_fields.hpp names each member.
struct Sample {
  // These are read at every tick.
  Reading<Bytes> memory_used;
  Reading<Ratio> busy;
  Reading<Ratio> memory_busy;
  Reading<Megahertz> clock;
  Reading<Megahertz> memory_clock;
  Reading<Watts> power;
  Reading<Celsius> temperature;
  Reading<ThrottleReasons> throttle_reasons;

  // These counters are read at every tick. Only differences mean anything, and a counter that falls was
  // reset.
  Reading<Joules> energy;
  Reading<Seconds> power_capped_time;
  Reading<Seconds> thermal_time;
  Reading<Seconds> power_brake_time;

  // These are read only at ticks that read the process list, and are `not_read` at the others.
  Reading<Count> process_count;
  /// Used memory less what the listed processes hold. `not_read` if used memory moved while the list
  /// was read; `not_supported` if the driver does not give some process's size.
  Reading<Bytes> unlisted_memory;

  // These are read only for a full snapshot, since on AMD each read queries the hardware.
  Reading<Count> uncorrected_errors;
  Reading<Count> corrected_errors;

  // The profiling counters are read only where asked for, at a pace of their own. Each is a mean since its
  // last reading.
  Reading<Ratio> engine_active;
  Reading<Ratio> sm_active;
  Reading<Ratio> sm_occupancy;
  Reading<Ratio> tensor_active;
  Reading<Ratio> dram_active;
  Reading<Ratio> fp64_active;
  Reading<Ratio> fp32_active;
  Reading<Ratio> fp16_active;
  Reading<BytesPerSecond> pcie_tx;
  Reading<BytesPerSecond> pcie_rx;
  Reading<BytesPerSecond> nvlink_tx;
  Reading<BytesPerSecond> nvlink_rx;

  /// What this tick spent in the driver.
  Reading<Seconds> driver_time;
};

/// Whether the sample is one of the full snapshots that the agent takes at the start of each watch, and so
/// just before CMD starts and just after it ends. Only those ask the driver for the error counts.
inline bool is_full_snapshot(const Sample& sample) {
  return !sample.uncorrected_errors.is(Missing::not_read);
}

/// Process lists take NVIDIA's global lock, which a benchmark needs too, so they are read less often than
/// counters.
constexpr Seconds list_interval = 500ms;

/// How often the memory of a GPU that the run does not watch is read. A real context takes longer to come and
/// go.
constexpr Seconds unwatched_interval = 200ms;

constexpr Seconds longest_back_off = 1s;

/// The least period of a driver call that costs this much. The agent spends at most a tenth of its time on
/// such a call, and the judge does not take that slower pace for a gap.
constexpr Seconds back_off(Seconds cost) {
  return Seconds{std::min(cost.count() * 10, longest_back_off.count())};
}

}  // namespace gputare
