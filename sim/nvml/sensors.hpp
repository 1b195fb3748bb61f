// Readings that NVML offers both as a function and as a field.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>

#include "sim/nvml/call.hpp"

namespace gputare::sim::nvml {

inline unsigned milliwatts(double watts) { return static_cast<unsigned>(std::lround(watts * 1e3)); }
inline std::uint64_t nanoseconds(double seconds) { return static_cast<std::uint64_t>(seconds * 1e9); }

inline std::optional<unsigned> instant_milliwatts(const Call& call) {
  return only_if(call.offers(Column::power), milliwatts(sensed_watts(call.node, call.device.gpu)));
}

inline std::optional<std::uint64_t> energy_millijoules(const Call& call) {
  if (!call.offers(Column::power)) return std::nullopt;
  if (shows_nan(call.node, call.device.gpu, Sensor::energy)) return ~std::uint64_t{0};
  return static_cast<std::uint64_t>(call.gpu().counters.joules.published_total() * 1e3);
}

/// The A100 and older GPUs have only the instant reading, and a log has only one.
inline std::optional<unsigned> mean_milliwatts(const Call& call) {
  return only_if(call.spec().architecture > Architecture::ampere && !call.gpu().logged &&
                     !shows_nan(call.node, call.device.gpu, Sensor::power),
                 milliwatts(call.gpu().sensed_joules.published_rate()));
}

/// A GPU that shares the host's memory shares its power budget too, and has no limit of its own.
inline std::optional<unsigned> limit_milliwatts(const Call& call, double watts) {
  return only_if(call.spec().memory_bytes != 0 && call.offers(Column::power_limit), milliwatts(watts));
}

inline std::optional<unsigned> enforced_milliwatts(const Call& call) {
  return limit_milliwatts(call, enforced_watts(call.node, call.device.gpu));
}

/// A replayed GPU's default is the limit in its log, since the model's own says nothing of that card.
inline std::optional<unsigned> default_milliwatts(const Call& call) {
  const auto& row = call.gpu().logged;
  return limit_milliwatts(call, row ? (*row)[Column::power_limit].value_or(0) : call.spec().limit_watts);
}

inline std::optional<unsigned> chip_celsius(const Call& call) {
  return only_if(call.offers(Column::temperature), celsius(call.node, call.device.gpu));
}

/// By `nvmlPerfPolicyType_t`.
inline std::optional<std::uint64_t> violation_nanoseconds(const Call& call, unsigned policy) {
  constexpr unsigned last_cause = 5;
  const Counters& counters = call.gpu().counters;
  if (call.gpu().logged) return std::nullopt;
  if (policy == 0) return nanoseconds(counters.power_cap_seconds);
  if (policy == 1) return nanoseconds(counters.sw_thermal_seconds + counters.hw_thermal_seconds);
  return only_if(policy <= last_cause, std::uint64_t{0});
}

/// By `nvmlTemperatureThresholds_t`: shutdown, slowdown, memory's maximum, the GPU's maximum.
inline std::optional<unsigned> threshold_celsius(const Call& call, unsigned threshold) {
  const unsigned slowdown = call.spec().slowdown_celsius;
  const unsigned operating = call.spec().operating_celsius();
  const std::array thresholds{slowdown + 6, slowdown, operating, operating};
  if (threshold >= thresholds.size()) return std::nullopt;
  return thresholds[threshold];
}

}  // namespace gputare::sim::nvml
