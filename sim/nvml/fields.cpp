// NVML: field values. The call succeeds even when every field fails.
#include <span>

#include "sim/nvml/call.hpp"
#include "sim/nvml/health.hpp"
#include "sim/nvml/sensors.hpp"

namespace gputare::sim::nvml {
namespace {

struct Value {
  FieldValue::Type type;
  std::optional<std::uint64_t> bits;
};

Value u32(std::optional<unsigned> value) { return {FieldValue::u32, value}; }
Value u64(std::optional<std::uint64_t> value) { return {FieldValue::u64, value}; }
constexpr Value unsupported{FieldValue::u32, std::nullopt};

/// From Ada on, thresholds are signed distances below the highest operating temperature.
Value thermal_margin(const Call& call, unsigned threshold) {
  if (call.spec().architecture < Architecture::ada) return unsupported;
  return {FieldValue::i32,
          threshold_celsius(call, 3).value_or(0) - threshold_celsius(call, threshold).value_or(0)};
}

/// Ids 251 to 253 and 269 to 271 swapped meanings: one triple counts slowdowns, and the other holds
/// power-smoothing settings, which succeed just as well.
Value renumbered_field(const Call& call, unsigned id) {
  const unsigned first = call.node.driver.first_thermal_field;
  const Counters& counters = call.gpu().counters;
  if (call.gpu().logged) return unsupported;
  if (first == 0) return call.node.driver.branch >= 570 && id <= 253 ? u32(1) : unsupported;
  if (id == first) return u64(nanoseconds(counters.sw_thermal_seconds));
  if (id == first + 1) return u64(nanoseconds(counters.hw_thermal_seconds));
  if (id == first + 2) return u64(nanoseconds(counters.power_brake_seconds));
  return u32(1);
}

unsigned recovery_action(const Call& call) {
  const Event* event = call.node.condition(EventKind::recovery, call.device.gpu);
  return event != nullptr ? static_cast<unsigned>(event->code) : 0;
}

Value field_since_535(const Call& call, unsigned id) {
  const Spec& spec = call.spec();
  switch (id) {
    case 185: return u32(mean_milliwatts(call));
    case 186: return u32(instant_milliwatts(call));
    case 187: return u32(limit_milliwatts(call, spec.min_limit_watts));
    case 188: return u32(limit_milliwatts(call, spec.max_limit_watts));
    case 189: return u32(default_milliwatts(call));
    case 190: return u32(enforced_milliwatts(call));
    case 192: return u32(limit_milliwatts(call, call.gpu().settings.power_limit_watts));
    case 193:
    case 194:
    case 195:
    case 196: return thermal_margin(call, id - 193);
    case 230: return u32(only_if(call.node.driver.branch >= 570, recovery_action(call)));
    case 251:
    case 252:
    case 253:
    case 269:
    case 270:
    case 271: return renumbered_field(call, id);
    default: return unsupported;
  }
}

Value field(const Call& call, unsigned id) {
  const bool ecc = call.spec().data_centre;
  switch (id) {
    case 3: return u64(only_if(ecc, call.gpu().corrected_errors));
    case 4: return u64(only_if(ecc, call.gpu().uncorrected_errors));
    case 29: return u32(repair_figure(call, EventKind::retired_pages, &Repairs::corrected));
    case 30: return u32(repair_figure(call, EventKind::retired_pages, &Repairs::uncorrected));
    case 74:
    case 75:
    case 76:
    case 77:
    case 78:
    case 79: return u64(violation_nanoseconds(call, id - 74));
    case 82: return u32(only_if(ecc, celsius(call.node, call.device.gpu)));
    case 83: return u64(energy_millijoules(call));
    case 94: return u32(pcie_link(call.node, call.device.gpu).replays);
    case 142: return u32(repair_figure(call, EventKind::remap, &Repairs::corrected));
    case 143: return u32(repair_figure(call, EventKind::remap, &Repairs::uncorrected));
    case 144: return u32(repair_figure(call, EventKind::remap, &Repairs::pending));
    case 145: return u32(repair_figure(call, EventKind::remap, &Repairs::failed));
    default: return call.node.driver.branch >= 535 ? field_since_535(call, id) : unsupported;
  }
}

}  // namespace

extern "C" Status nvmlDeviceGetFieldValues(const Device* device, int count, FieldValue* fields) {
  const Call call = enter(__func__, device);
  if (call.status != success) return call.status;
  if (fields == nullptr || count < 0) return invalid_argument;
  for (FieldValue& out : std::span(fields, static_cast<std::size_t>(count))) {
    const Value value = out.scope == 0 ? field(call, out.id) : unsupported;
    out.timestamp_microseconds = static_cast<std::int64_t>(microseconds_since_1970());
    out.latency_microseconds = 0;
    out.type = value.type;
    out.status = value.bits ? success : not_supported;
    out.value = call.faults.garbage ? ~std::uint64_t{0} : value.bits.value_or(0);
  }
  return success;
}

}  // namespace gputare::sim::nvml
