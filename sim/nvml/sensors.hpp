// Readings that NVML offers both as a function and as a field.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>

#include "sim/nvml/call.hpp"

namespace gputare::sim::nvml {

inline unsigned milliwatts(double watts) { return static_cast<unsigned>(std::lround(watts * 1e3)); }
inline std::uint64_t nanoseconds(double seconds) { return static_cast<std::uint64_t>(seconds * 1e9); }

inline unsigned instant_milliwatts(const Call& call) {
  return milliwatts(sensed_watts(call.node, call.device.gpu));
}

inline std::uint64_t energy_millijoules(const Call& call) {
  if (shows_nan(call.node, call.device.gpu, Sensor::energy)) return ~std::uint64_t{0};
  return static_cast<std::uint64_t>(call.gpu().counters.joules.published_total() * 1e3);
}

/// The A100 and older GPUs have only the instant reading.
inline std::optional<unsigned> mean_milliwatts(const Call& call) {
  return only_if(call.spec().architecture > Architecture::ampere &&
                     !shows_nan(call.node, call.device.gpu, Sensor::power),
                 milliwatts(call.gpu().sensed_joules.published_rate()));
}

/// A GPU that shares the host's memory shares its power budget too, and has no limit of its own.
inline std::optional<unsigned> limit_milliwatts(const Call& call, double watts) {
  return only_if(call.spec().memory_bytes != 0, milliwatts(watts));
}

/// By `nvmlPerfPolicyType_t`.
inline std::optional<std::uint64_t> violation_nanoseconds(const Call& call, unsigned policy) {
  constexpr unsigned last_cause = 5;
  const Counters& counters = call.gpu().counters;
  if (policy == 0) return nanoseconds(counters.power_cap_seconds);
  if (policy == 1) return nanoseconds(counters.sw_thermal_seconds + counters.hw_thermal_seconds);
  return only_if(policy <= last_cause, std::uint64_t{0});
}

/// By `nvmlTemperatureThresholds_t`: shutdown, slowdown, memory's maximum, the GPU's maximum.
inline std::optional<unsigned> threshold_celsius(const Call& call, unsigned threshold) {
  const unsigned slowdown = call.spec().slowdown_celsius;
  const std::array thresholds{slowdown + 6, slowdown, slowdown - 2, slowdown - 2};
  if (threshold >= thresholds.size()) return std::nullopt;
  return thresholds[threshold];
}

}  // namespace gputare::sim::nvml
