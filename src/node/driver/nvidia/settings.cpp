#include "node/driver/nvidia/settings.hpp"

#include <fmt/format.h>

#include "base/quantity_text.hpp"

namespace gputare::nvidia {
namespace {

using Text = std::optional<std::string>;

template <class Quantity>
Text text_of(const Reading<Quantity>& quantity) {
  return quantity ? Text(to_text(*quantity)) : std::nullopt;
}

Text on_or_off(const Reading<unsigned>& mode) {
  if (!mode || *mode > nvml::enabled) return std::nullopt;
  return *mode == nvml::enabled ? "on" : "off";
}

Text compute_mode(Gpu& gpu) {
  const auto mode = gpu.read(gpu.api().compute_mode);
  if (!mode) return std::nullopt;
  switch (*mode) {
    case nvml::compute_default: return "default";
    case nvml::compute_prohibited: return "prohibited";
    case nvml::compute_exclusive: return "exclusive-process";
    default: return std::nullopt;
  }
}

Text clock_offset(Gpu& gpu, unsigned clock) {
  const auto offset =
      gpu.fill(gpu.api().clock_offset,
               {.version = nvml::clock_offset_version, .type = clock, .pstate = nvml::fastest_state}, clock);
  return offset ? Text(fmt::format("{:+} MHz", offset->clockOffsetMHz)) : std::nullopt;
}

}  // namespace

std::vector<Setting> read_settings(Gpu& gpu) {
  const nvml::Functions& api = gpu.api();
  std::vector<Setting> settings;
  const auto add = [&](const char* name, const Text& value, const Text& default_value = std::nullopt) {
    if (value) settings.push_back({name, *value, default_value});
  };
  const auto watts = [&](const auto& function) { return text_of(from_milliwatts(gpu.read(function))); };
  const auto megahertz = [&](const auto& function, unsigned clock) {
    return text_of(in_megahertz(gpu.read(function, clock)));
  };

  add(power_limit_setting, watts(api.power_limit), watts(api.default_power_limit));
  add(enforced_power_limit_setting, watts(api.enforced_power_limit));
  for (const auto& [name, clock] : {std::pair{"application-clock", nvml::graphics_clock},
                                    std::pair{"application-memory-clock", nvml::memory_clock}})
    add(name, megahertz(api.application_clock, clock), megahertz(api.default_application_clock, clock));
  add("clock-offset", clock_offset(gpu, nvml::graphics_clock), "+0 MHz");
  add("memory-clock-offset", clock_offset(gpu, nvml::memory_clock), "+0 MHz");
  add("ecc", on_or_off(gpu.read_current(api.ecc_mode)), on_or_off(gpu.read(api.default_ecc_mode)));
  add("mig", on_or_off(gpu.read_current(api.mig_mode)), "off");
  // These two do not change how fast a kernel runs, so no value of theirs is unusual.
  add(persistence_setting, on_or_off(gpu.read(api.persistence_mode)));
  add("compute-mode", compute_mode(gpu));
  return settings;
}

}  // namespace gputare::nvidia
