#include "node/driver/health.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/text.hpp"
#include "node/driver/driver_call.hpp"

namespace gputare {
namespace {

Reading<std::string> read_link_file(const Path& device, const char* name) {
  const DriverCall call{name};
  const auto text = read_attribute(device / name);
  if (text) return std::string{trim(*text)};
  // EINVAL means that the device is not on PCI Express.
  const bool has_none = text.error().code == ENOENT || text.error().code == EINVAL;
  return has_none ? Missing::not_supported : Missing::failed;
}

/// The file reads "16.0 GT/s PCIe", and older kernels write "16 GT/s". A guest's link is "Unknown".
Reading<Count> read_generation(const Path& device, const char* name) {
  constexpr auto speeds = std::to_array({2, 5, 8, 16, 32, 64, 128});
  const auto text = read_link_file(device, name);
  if (!text) return text.error();
  if (text->starts_with("Unknown")) return Missing::not_supported;
  const auto speed = parse_integer<int>(std::string_view{*text}.substr(0, text->find_first_of(". ")));
  const auto* const known = std::ranges::find(speeds, speed.value_or(0));
  if (known == speeds.end()) return Missing::garbled;
  return Count{static_cast<double>(known - speeds.begin() + 1)};
}

/// A guest's link has a width of 0, or of 63 or 255.
Reading<Count> read_width(const Path& device, const char* name) {
  const auto text = read_link_file(device, name);
  if (!text) return text.error();
  const auto lanes = parse_integer<unsigned>(*text);
  if (!lanes) return Missing::garbled;
  if (*lanes == 0 || *lanes > 32) return Missing::not_supported;
  return Count{static_cast<double>(*lanes)};
}

// A hypervisor's port may claim less than the link really has, and then it is not the real slot.
void lower_top(Reading<Count>& top, const Reading<Count>& slot, const Reading<Count>& now) {
  if (top && slot && now && *now <= *slot) top = std::min(*top, *slot);
}

}  // namespace

GpuHealth health_without_readings(Missing why) {
  GpuHealth health;
  health.vbios = health.recovery_action = why;
  health.corrected_errors = health.uncorrected_errors = why;
  health.rows_remapped_correctable = health.rows_remapped_uncorrectable = why;
  health.pages_retired = health.pages_retired_single_bit = health.pages_retired_double_bit = why;
  health.remap_pending = health.remap_failed = health.retirement_pending = health.retirement_failed = why;
  health.pcie_generation = health.pcie_top_generation = why;
  health.pcie_width = health.pcie_top_width = health.pcie_replays = why;
  health.application_clock = health.application_memory_clock = why;
  health.power_limit = health.default_power_limit = why;
  health.memory_temperature = health.slowdown_temperature = why;
  health.memory_reserved = why;
  health.encoder_busy = health.decoder_busy = why;
  return health;
}

void read_pcie_link(const Path& device, GpuHealth& health) {
  health.pcie_generation = read_generation(device, "current_link_speed");
  health.pcie_top_generation = read_generation(device, "max_link_speed");
  health.pcie_width = read_width(device, "current_link_width");
  health.pcie_top_width = read_width(device, "max_link_width");
  limit_to_slot(device, health);
}

void limit_to_slot(const Path& device, GpuHealth& health) {
  const Path port = device / "..";
  lower_top(health.pcie_top_generation, read_generation(port, "max_link_speed"), health.pcie_generation);
  lower_top(health.pcie_top_width, read_width(port, "max_link_width"), health.pcie_width);
}

}  // namespace gputare
