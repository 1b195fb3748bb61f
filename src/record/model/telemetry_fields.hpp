#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "record/model/sample.hpp"

namespace gputare {

/// How finely a window of samples keeps a field. It is part of the record's format.
struct Resolution {
  double steps_per_unit = 1;
  bool is_counter = false;
};

constexpr Resolution gauge_steps(double steps_per_unit) { return {steps_per_unit, false}; }
constexpr Resolution counter_steps(double steps_per_unit) { return {steps_per_unit, true}; }

/// One member of `Sample`, as a plain number.
struct TelemetryField {
  /// The field's key in records and JSON, which ends in its unit.
  std::string_view key;
  std::string_view help;
  Resolution resolution;
  /// The field is a set of bits, so a reader must refuse a negative number. That would be stored as no bits,
  /// and pass for a GPU that nothing holds down.
  bool is_unsigned;
  Reading<double> (*get)(const Sample&);
  void (*set_number)(Sample&, double);
  void (*set_missing)(Sample&, Missing);
  /// Whether the reading is missing for this reason.
  bool (*is)(const Sample&, Missing);

  void set(Sample& sample, const Reading<double>& number) const {
    number ? set_number(sample, *number) : set_missing(sample, number.error());
  }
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
constexpr TelemetryField field(std::string_view key, std::string_view help, Resolution resolution) {
  using T = typename std::remove_cvref_t<decltype(Sample{}.*Member)>::value_type;
  return {key, help, resolution, std::is_same_v<T, ThrottleReasons>,
          [](const Sample& sample) -> Reading<double> {
            if (!(sample.*Member)) return (sample.*Member).error();
            return to_number(*(sample.*Member));
          },
          // A reading is built in place, since the copy of a fresh one stalls the processor for longer than
          // the rest takes.
          [](Sample& sample, double number) { std::construct_at(&(sample.*Member), from_number<T>(number)); },
          [](Sample& sample, Missing why) { std::construct_at(&(sample.*Member), why); },
          [](const Sample& sample, Missing why) { return (sample.*Member).is(why); }};
}

/// Records and `status` loop over this table, so a new field needs only one row here and its read in the
/// driver.
inline constexpr std::array telemetry_fields{
    field<&Sample::memory_used>("memory_used_bytes", "Device memory in use", gauge_steps(1.0 / 4096)),
    field<&Sample::busy>("busy_ratio", "Share of time with any kernel running", gauge_steps(100)),
    field<&Sample::memory_busy>("memory_busy_ratio", "Share of time with memory traffic", gauge_steps(100)),
    field<&Sample::clock>("clock_mhz", "Clock of the compute units", gauge_steps(1)),
    field<&Sample::memory_clock>("memory_clock_mhz", "Clock of the memory", gauge_steps(1)),
    field<&Sample::power>("power_watts", "Power drawn", gauge_steps(10)),
    field<&Sample::temperature>("temperature_celsius", "Temperature of the chip", gauge_steps(1)),
    field<&Sample::throttle_reasons>("throttle_reason_bits", "Why the clock is held down", gauge_steps(1)),
    field<&Sample::energy>("energy_joules", "Energy used, as a counter", counter_steps(10)),
    field<&Sample::power_capped_time>("power_capped_seconds", "Time held at the power limit, as a counter",
                                      counter_steps(1e4)),
    field<&Sample::thermal_time>("thermal_seconds", "Time slowed by heat, as a counter", counter_steps(1e5)),
    field<&Sample::power_brake_time>("power_brake_seconds", "Time under the power brake, as a counter",
                                     counter_steps(1e5)),
    field<&Sample::process_count>("process_count", "Processes that the driver lists", gauge_steps(1)),
    field<&Sample::unlisted_memory>("unlisted_memory_bytes", "Used memory that no listed process holds",
                                    gauge_steps(1.0 / 4096)),
    field<&Sample::uncorrected_errors>("uncorrected_error_count", "Uncorrected errors, as a counter",
                                       counter_steps(1)),
    field<&Sample::driver_time>("driver_seconds", "Time that this sample spent in the driver",
                                gauge_steps(1e5)),
    field<&Sample::corrected_errors>("corrected_error_count", "Corrected errors, as a counter",
                                     counter_steps(1)),
    // The profiling counters come last, in the order of DCGM's numbers.
    field<&Sample::engine_active>("engine_active_ratio",
                                  "Share of time with the graphics or compute engine at work",
                                  gauge_steps(1000)),
    field<&Sample::sm_active>("sm_active_ratio", "Share of the SMs with a warp on them", gauge_steps(1000)),
    field<&Sample::sm_occupancy>("sm_occupancy_ratio", "Warps on the SMs, over all that they can hold",
                                 gauge_steps(1000)),
    field<&Sample::tensor_active>("tensor_active_ratio", "Share of cycles with the tensor pipes at work",
                                  gauge_steps(1000)),
    field<&Sample::dram_active>("dram_active_ratio", "Share of the memory bandwidth in use",
                                gauge_steps(1000)),
    field<&Sample::fp64_active>("fp64_active_ratio", "Share of cycles with the FP64 pipe at work",
                                gauge_steps(1000)),
    field<&Sample::fp32_active>("fp32_active_ratio", "Share of cycles with the FP32 pipe at work",
                                gauge_steps(1000)),
    field<&Sample::fp16_active>("fp16_active_ratio", "Share of cycles with the FP16 pipe at work",
                                gauge_steps(1000)),
    field<&Sample::pcie_tx>("pcie_tx_bytes_per_second", "Sent over PCIe, with headers", gauge_steps(1e-5)),
    field<&Sample::pcie_rx>("pcie_rx_bytes_per_second", "Received over PCIe, with headers",
                            gauge_steps(1e-5)),
    field<&Sample::nvlink_tx>("nvlink_tx_bytes_per_second", "Sent over NVLink", gauge_steps(1e-5)),
    field<&Sample::nvlink_rx>("nvlink_rx_bytes_per_second", "Received over NVLink", gauge_steps(1e-5)),
};

/// Whether `holds(row)` is true for each of the table's first `Count` rows. `row()` is a constant, so the
/// compiler can inline that row's functions, which matters in code that handles every sample.
template <std::size_t Count>
bool all_rows(const auto& holds) {
  return [&]<std::size_t... Rows>(std::index_sequence<Rows...>) {
    return (holds(std::integral_constant<std::size_t, Rows>{}) && ...);
  }(std::make_index_sequence<Count>{});
}

consteval std::size_t field_row(std::string_view key) {
  return static_cast<std::size_t>(std::ranges::find(telemetry_fields, key, &TelemetryField::key) -
                                  telemetry_fields.begin());
}

constexpr int first_profiling_field = 1001;
inline constexpr std::span<const TelemetryField, 12> profiling_fields =
    std::span{telemetry_fields}.last<12>();
/// The fields that are read without being asked for.
inline constexpr std::span plain_fields =
    std::span{telemetry_fields}.first(telemetry_fields.size() - profiling_fields.size());

/// Finds a profiling counter by DCGM's number, from 1001 to 1012.
constexpr const TelemetryField& profiling_field(int field) {
  return profiling_fields[static_cast<std::size_t>(field - first_profiling_field)];
}
constexpr bool is_link_field(int field) { return field >= 1009; }

inline std::vector<int> all_profiling_fields() {
  std::vector<int> fields(profiling_fields.size());
  std::iota(fields.begin(), fields.end(), first_profiling_field);
  return fields;
}

/// A measurement must be smaller than this, so that sums stay finite. A driver's counter that has fallen
/// below zero reads as this much.
constexpr double too_large_to_measure = 0x1p64;

}  // namespace gputare
