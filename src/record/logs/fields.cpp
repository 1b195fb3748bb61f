#include "record/logs/fields.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "record/logs/cells.hpp"

namespace gputare::logs {
namespace {

struct Measure {
  Dimension dimension;
  double scale;
};

constexpr Measure plain{Dimension::none, 1};
constexpr Measure ratio{Dimension::share, 1};
constexpr Measure per_cent{Dimension::share, 0.01};
constexpr Measure mhz{Dimension::clock, 1};
constexpr Measure watts{Dimension::power, 1};
constexpr Measure celsius{Dimension::heat, 1};
constexpr Measure mib{Dimension::size, 0x1p20};
constexpr Measure joules{Dimension::energy, 1};
constexpr Measure millijoules{Dimension::energy, 1e-3};
constexpr Measure microseconds{Dimension::time, 1e-6};
constexpr Measure nanoseconds{Dimension::time, 1e-9};

constexpr Field text(std::string_view spellings, Label label) {
  return {spellings, Field::Kind::label, static_cast<std::size_t>(label)};
}

consteval Field reading(std::string_view spellings, std::string_view key, Measure measure,
                        Field::Kind kind = Field::Kind::sampled) {
  return {spellings, kind, field_row(key), measure.dimension, measure.scale};
}

constexpr Field fact(std::string_view spellings, Fact which, Measure measure) {
  return {spellings, Field::Kind::fact, static_cast<std::size_t>(which), measure.dimension, measure.scale};
}

constexpr Field mask(std::string_view spellings) { return {spellings, Field::Kind::mask, 0}; }

constexpr Field flag(std::string_view spellings, std::uint64_t bit) {
  return {spellings, Field::Kind::flag, bit};
}

// clang-format off
// A header's clocks_throttle_reasons, the name before driver 535, is read as clocks_event_reasons.
constexpr std::array nvidia_smi_fields{
    text("timestamp", Label::time),
    text("time|ts|datetime|date.time|time.stamp|epoch|unix|unix.time|unix.ts|unixtime|utc|wall.time", Label::time),
    text("elapsed|elapsed.time|t", Label::time),
    text("date", Label::date),
    text("index|gpu.index|gpu.idx|gpu.id|idx", Label::index),
    text("gpu", Label::index),
    text("uuid|gpu.uuid", Label::uuid),
    text("pci.bus.id|gpu.bus.id|bus.id", Label::bus_id),
    text("name|gpu.name", Label::name),
    text("driver.version", Label::driver),
    reading("memory.used|mem.used|used.memory|gpu.memory.used|gpu.mem.used|vram.used", "memory_used_bytes", mib),
    reading("utilization.gpu|gpu.utilization|gpu.util|util.gpu|utilization|util", "busy_ratio", per_cent),
    reading("utilization.memory|memory.utilization|memory.util|mem.util|util.mem", "memory_busy_ratio", per_cent),
    reading("clocks.current.sm|clocks.sm|clock.sm|sm.clock|sm.clk", "clock_mhz", mhz),
    reading("clocks.current.graphics|clocks.gr|clocks.graphics|graphics.clock|gr.clock|gpu.clock|clock", "clock_mhz", mhz),
    reading("clocks.current.memory|clocks.mem|clocks.memory|clock.mem|memory.clock|mem.clock", "memory_clock_mhz", mhz),
    reading("power.draw|gpu.power|power", "power_watts", watts),
    reading("power.draw.instant", "power_watts", watts),
    reading("power.draw.average", "power_watts", watts),
    reading("temperature.gpu|gpu.temperature|gpu.temp|temp.gpu|temperature|temp", "temperature_celsius", celsius),
    reading("ecc.errors.uncorrected.volatile.total", "uncorrected_error_count", plain),
    reading("ecc.errors.uncorrected.aggregate.total", "uncorrected_error_count", plain),
    reading("ecc.errors.corrected.volatile.total", "corrected_error_count", plain),
    reading("ecc.errors.corrected.aggregate.total", "corrected_error_count", plain),
    reading("clocks.event.reasons.counters.sw.power.cap|clocks.event.reasons.counters.sw.power.capping", "power_capped_seconds", microseconds),
    reading("clocks.event.reasons.counters.sw.thermal.slowdown", "thermal_seconds", microseconds),
    reading("clocks.event.reasons.counters.hw.thermal.slowdown", "thermal_seconds", microseconds, Field::Kind::summand),
    reading("clocks.event.reasons.counters.hw.power.brake.slowdown|clocks.event.reasons.counters.hw.power.braking", "power_brake_seconds", microseconds),
    fact("memory.total|mem.total|total.memory|vram.total", Fact::memory_total, mib),
    fact("clocks.max.sm", Fact::top_clock, mhz),
    fact("clocks.max.graphics|clocks.max.gr", Fact::top_clock, mhz),
    fact("enforced.power.limit", Fact::power_limit, watts),
    fact("power.limit", Fact::power_limit, watts),
    fact("power.default.limit", Fact::default_power_limit, watts),
    fact("clocks.applications.graphics|clocks.applications.gr", Fact::application_clock, mhz),
    mask("clocks.event.reasons.active|clocks.event.reasons|throttle.reasons|throttle.reasons.active"),
    flag("clocks.event.reasons.gpu.idle", ThrottleReasons::idle),
    flag("clocks.event.reasons.applications.clocks.setting", 0x2),
    flag("clocks.event.reasons.sw.power.cap|sw.power.cap", ThrottleReasons::power_cap),
    flag("clocks.event.reasons.hw.slowdown|hw.slowdown", ThrottleReasons::hardware_slowdown),
    flag("clocks.event.reasons.sync.boost", ThrottleReasons::sync_boost),
    flag("clocks.event.reasons.sw.thermal.slowdown|sw.thermal.slowdown", ThrottleReasons::software_thermal),
    flag("clocks.event.reasons.hw.thermal.slowdown|hw.thermal.slowdown", ThrottleReasons::hardware_thermal),
    flag("clocks.event.reasons.hw.power.brake.slowdown|hw.power.brake.slowdown", ThrottleReasons::power_brake),
};

constexpr std::array dmon_fields{
    reading("fb", "memory_used_bytes", mib),
    reading("sm", "busy_ratio", per_cent),
    reading("mem", "memory_busy_ratio", per_cent),
    reading("pclk", "clock_mhz", mhz),
    reading("mclk", "memory_clock_mhz", mhz),
    reading("pwr", "power_watts", watts),
    reading("gtemp", "temperature_celsius", celsius),
    reading("dbecc", "uncorrected_error_count", plain),
    reading("sbecc", "corrected_error_count", plain),
    flag("pviol", ThrottleReasons::power_cap),
    flag("tviol", ThrottleReasons::software_thermal),
};

// The short names are those of DCGM's dcgm_fields.cpp.
constexpr std::array dcgmi_fields{
    text("entity", Label::entity),
    reading("fbusd", "memory_used_bytes", mib),
    reading("gputl", "busy_ratio", per_cent),
    reading("mcutl", "memory_busy_ratio", per_cent),
    reading("smclk", "clock_mhz", mhz),
    reading("mmclk", "memory_clock_mhz", mhz),
    reading("powinst", "power_watts", watts),
    reading("tmptr", "temperature_celsius", celsius),
    reading("totec", "energy_joules", millijoules),
    reading("pviol|clkpcns", "power_capped_seconds", nanoseconds),
    reading("tviol|clkswthns", "thermal_seconds", nanoseconds),
    reading("clkhwthns", "thermal_seconds", nanoseconds, Field::Kind::summand),
    reading("clkepbsns", "power_brake_seconds", nanoseconds),
    reading("edvtl", "uncorrected_error_count", plain),
    reading("esvtl", "corrected_error_count", plain),
    reading("gract", "engine_active_ratio", ratio),
    reading("smact", "sm_active_ratio", ratio),
    reading("smocc", "sm_occupancy_ratio", ratio),
    reading("tenso", "tensor_active_ratio", ratio),
    reading("drama", "dram_active_ratio", ratio),
    reading("fp64a", "fp64_active_ratio", ratio),
    reading("fp32a", "fp32_active_ratio", ratio),
    reading("fp16a", "fp16_active_ratio", ratio),
    reading("pcitx", "pcie_tx_bytes_per_second", plain),
    reading("pcirx", "pcie_rx_bytes_per_second", plain),
    reading("nvltx", "nvlink_tx_bytes_per_second", plain),
    reading("nvlrx", "nvlink_rx_bytes_per_second", plain),
    fact("fbttl", Fact::memory_total, mib),
    fact("smmax", Fact::top_clock, mhz),
    fact("eplmt", Fact::power_limit, watts),
    fact("pmlmt", Fact::power_limit, watts),
    fact("pmdef", Fact::default_power_limit, watts),
    fact("saclk", Fact::application_clock, mhz),
    mask("dvcctr"),
};

// "mem" is a temperature in amd-smi metric and a utilization in amd-smi monitor, so it is left out.
constexpr std::array amd_smi_fields{
    text("xcp", Label::partition),
    reading("used.vram|fb.used", "memory_used_bytes", mib),
    reading("gfx.activity|gfx.usage|gfx", "busy_ratio", per_cent),
    reading("umc.activity|mem.usage", "memory_busy_ratio", per_cent),
    reading("gfx.0.clk|gfx.clk|gfx.clock|gfx.cur.clk|cur.clk", "clock_mhz", mhz),
    reading("mem.0.clk|mem.cur.clk", "memory_clock_mhz", mhz),
    reading("socket.power|current.socket.power|power.usage", "power_watts", watts),
    reading("average.socket.power", "power_watts", watts),
    reading("hotspot|hotspot.temperature", "temperature_celsius", celsius),
    reading("edge", "temperature_celsius", celsius),
    reading("total.energy.consumption", "energy_joules", joules),
    reading("total.uncorrectable.count|double.bit.ecc", "uncorrected_error_count", plain),
    reading("total.correctable.count|single.bit.ecc", "corrected_error_count", plain),
    fact("total.vram|fb.total", Fact::memory_total, mib),
    fact("gfx.0.max.clk", Fact::top_clock, mhz),
    fact("max.power", Fact::power_limit, watts),
    flag("pviol|ppt.violation.status|ppt.violation.activity", ThrottleReasons::power_cap),
    flag("tviol|tviol.active|socket.thermal.violation.status|socket.thermal.violation.activity", ThrottleReasons::software_thermal),
    flag("vr.tviol|vr.thermal.violation.status|vr.thermal.violation.activity", ThrottleReasons::software_thermal),
    flag("hbm.tviol|hbm.thermal.violation.status|hbm.thermal.violation.activity", ThrottleReasons::software_thermal),
    flag("phot.tviol|prochot.violation.status|prochot.violation.activity", ThrottleReasons::power_brake),
};

struct UnitName {
  std::string_view name;
  Measure measure;
};

// The tools write MB for 2^20 bytes.
constexpr auto unit_names = std::to_array<UnitName>({
    {"%", per_cent}, {"pct", per_cent}, {"percent", per_cent}, {"ratio", ratio},
    {"mhz", mhz}, {"ghz", {Dimension::clock, 1e3}},
    {"w", watts}, {"watts", watts}, {"mw", {Dimension::power, 1e-3}}, {"kw", {Dimension::power, 1e3}},
    {"c", celsius}, {"°c", celsius}, {"celsius", celsius},
    {"mib", mib}, {"mb", mib}, {"gib", {Dimension::size, 0x1p30}}, {"gb", {Dimension::size, 0x1p30}}, {"bytes", {Dimension::size, 1}},
    {"j", joules}, {"mj", millijoules},
    {"s", {Dimension::time, 1}}, {"sec", {Dimension::time, 1}}, {"seconds", {Dimension::time, 1}},
    {"ms", {Dimension::time, 1e-3}}, {"us", microseconds}, {"ns", nanoseconds},
});

/// A name that ends in a dot stands for all the fields that start with it.
constexpr std::string_view unused_fields =
    "count|serial|gpu_serial|hostname|pstate|fan.speed|vbios_version|compute_mode|compute_cap|persistence_mode|"
    "addressing_mode|display_mode|display_active|display_attached|gpu_recovery_action|edpp_multiplier|"
    "memory.free|memory.reserved|temperature.memory|temperature.gpu.tlimit|utilization.encoder|utilization.decoder|"
    "utilization.jpeg|utilization.ofa|power.management|power.min_limit|power.max_limit|clocks.video|"
    "clocks.current.video|clocks.max.mem|clocks.max.memory|clocks.applications.mem|clocks.applications.memory|"
    "clocks.default_applications.|clocks_event_reasons.|clocks_throttle_reasons.|clocks_event_reasons_counters.|"
    "accounting.|c2c.|dramencryption.|driver_model.|ecc.|encoder.|fabric.|gom.|gpu.|gpu_operation_mode.|gsp.|inforom.|"
    "mig.|module.|pci.|pcie.|platform.|power_smoothing.|protected_memory.|remapped_rows.|retired_pages.|"
    "vgpu_device_capability.|vgpu_driver_capability.";
// clang-format on

}  // namespace

std::span<const Field> fields_of(Tool tool) {
  switch (tool) {
    case Tool::dmon: return dmon_fields;
    case Tool::dcgmi: return dcgmi_fields;
    case Tool::amd_smi: return amd_smi_fields;
    case Tool::nvidia_smi: break;
  }
  return nvidia_smi_fields;
}

std::optional<double> scale_of(std::string_view unit, Dimension dimension) {
  for (const auto& [name, measure] : unit_names)
    if (measure.dimension == dimension && equals_in_any_case(unit, name)) return measure.scale;
  return std::nullopt;
}

bool is_unused_field(std::string_view name) {
  const std::string lower = lower_case(name);
  return std::ranges::any_of(split(unused_fields, '|'), [&](std::string_view known) {
    return known.ends_with('.') ? lower.starts_with(known) : lower == known;
  });
}

}  // namespace gputare::logs
