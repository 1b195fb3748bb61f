#pragma once

#include <array>
#include <string_view>
#include <type_traits>

#include "model/sample.hpp"

namespace gputare {

/// One member of `Sample`, as a plain number.
struct Metric {
  /// Its key in records and JSON, ending in its unit.
  std::string_view key;
  std::string_view help;
  Reading<double> (*get)(const Sample&);
  void (*set)(Sample&, const Reading<double>&);
};

template <class Tag>
constexpr double to_number(Quantity<Tag> quantity) {
  return quantity.value;
}
constexpr double to_number(Seconds span) { return span.count(); }
constexpr double to_number(ThrottleReasons reasons) { return static_cast<double>(reasons.bits); }

template <class T>
constexpr T from_number(double number) {
  if constexpr (std::is_same_v<T, ThrottleReasons>) {
    return {number >= 0 && number < 0x1p64 ? static_cast<std::uint64_t>(number) : 0};
  } else {
    return T{number};
  }
}

template <auto Member>
constexpr Metric metric(std::string_view key, std::string_view help) {
  using T = typename std::remove_cvref_t<decltype(Sample{}.*Member)>::value_type;
  return {key, help,
          [](const Sample& sample) -> Reading<double> {
            if (!(sample.*Member)) return (sample.*Member).error();
            return to_number(*(sample.*Member));
          },
          [](Sample& sample, const Reading<double>& number) {
            sample.*Member = number ? Reading<T>{from_number<T>(*number)} : Reading<T>{number.error()};
          }};
}

/// Records and `status` loop over this table, so a new metric is one row here and its driver read.
inline constexpr std::array metrics{
    metric<&Sample::memory_used>("memory_used_bytes", "Device memory in use"),
    metric<&Sample::busy>("busy_ratio", "Share of time with any kernel running"),
    metric<&Sample::memory_busy>("memory_busy_ratio", "Share of time with memory traffic"),
    metric<&Sample::clock>("clock_mhz", "Clock of the compute units"),
    metric<&Sample::memory_clock>("memory_clock_mhz", "Clock of the memory"),
    metric<&Sample::power>("power_watts", "Power drawn"),
    metric<&Sample::temperature>("temperature_celsius", "Temperature of the chip"),
    metric<&Sample::throttle_reasons>("throttle_reason_bits", "Why the clock is held down"),
    metric<&Sample::energy>("energy_joules", "Energy used, as a counter"),
    metric<&Sample::power_capped_time>("power_capped_seconds", "Time held at the power limit, as a counter"),
    metric<&Sample::thermal_time>("thermal_seconds", "Time slowed by heat, as a counter"),
    metric<&Sample::power_brake_time>("power_brake_seconds", "Time under the power brake, as a counter"),
    metric<&Sample::process_count>("process_count", "Processes that the driver lists"),
    metric<&Sample::unlisted_memory>("unlisted_memory_bytes", "Used memory that no listed process holds"),
    metric<&Sample::uncorrected_errors>("uncorrected_error_count", "Uncorrected errors, as a counter"),
    metric<&Sample::driver_time>("driver_seconds", "Time that this sample spent in the driver"),
};

}  // namespace gputare
