#include "sim/amdgpu/settings.hpp"

#include <fmt/format.h>

#include <cerrno>

#include "base/text.hpp"
#include "sim/amdgpu/hwmon.hpp"
#include "sim/amdgpu/radeon.hpp"
#include "sim/model/changes.hpp"
#include "sim/model/physics.hpp"

namespace gputare::sim::amdgpu {
namespace {

ClockRange hardware_range(const Spec& spec) { return {spec.min_mhz, spec.max_mhz}; }

std::string read_level(const Node& node, unsigned gpu) {
  return fmt::format("{}\n", level_words[static_cast<std::size_t>(node.gpus[gpu].settings.level)]);
}

int write_level(Node& node, unsigned gpu, std::string_view text) {
  const auto index =
      static_cast<std::size_t>(std::ranges::find(level_words, trim(text)) - level_words.begin());
  if (index == level_words.size()) return EINVAL;
  const auto level = static_cast<Level>(index);
  if (node.gpus[gpu].spec().data_centre ? level > Level::determinism : level == Level::determinism)
    return EINVAL;
  apply(node, {.gpu = gpu, .setting = Setting::level, .value = static_cast<double>(index)});
  return 0;
}

std::string graphics_levels(ClockRange range, unsigned now) {
  const auto [least, most] = range;
  if (now < least) return fmt::format("S: {}Mhz *\n0: {}Mhz\n1: {}Mhz\n", now, least, most);
  if (now == least) return fmt::format("0: {}Mhz *\n1: {}Mhz\n", least, most);
  if (now >= most) return fmt::format("0: {}Mhz\n1: {}Mhz *\n", least, most);
  return fmt::format("0: {}Mhz\n1: {}Mhz *\n2: {}Mhz\n", least, now, most);
}

std::string read_memory_levels(const Node& node, unsigned gpu) {
  return fmt::format("0: 900Mhz\n1: {}Mhz *\n", node.gpus[gpu].spec().memory_mhz);
}

std::string read_overdrive(const Node& node, unsigned gpu) {
  const Spec& spec = node.gpus[gpu].spec();
  const ClockRange range = node.gpus[gpu].settings.lock.value_or(hardware_range(spec));
  if (node.driver.old_clock_table)
    return fmt::format("GFXCLK:\n{}MCLK:\n{}", graphics_levels(range, operating_point(node, gpu).clock_mhz),
                       read_memory_levels(node, gpu));
  return fmt::format("OD_SCLK:\n0: {}Mhz\n1: {}Mhz\nOD_MCLK:\n0: 900Mhz\n1: {}Mhz\n", range.min_mhz,
                     range.max_mhz, spec.memory_mhz);
}

int stage(Gpu& gpu, std::string_view end, std::string_view value) {
  const auto mhz = parse_integer<unsigned>(value);
  ClockRange range = gpu.staged.value_or(hardware_range(gpu.spec()));
  if (mhz && end == "0" && *mhz >= gpu.spec().min_mhz) {
    range.min_mhz = *mhz;
  } else if (mhz && end == "1" && *mhz <= gpu.spec().max_mhz) {
    range.max_mhz = *mhz;
  } else {
    return EINVAL;
  }
  gpu.staged = range;
  return 0;
}

int commit(Node& node, unsigned gpu, ClockRange range) {
  const bool determinism = node.gpus[gpu].settings.level == Level::determinism;
  if (determinism) range.min_mhz = node.gpus[gpu].spec().min_mhz;
  if (determinism ? range.max_mhz < range.min_mhz : range.max_mhz <= range.min_mhz) return EINVAL;
  apply(node, {.gpu = gpu, .setting = Setting::lock, .value = range.max_mhz, .min_mhz = range.min_mhz});
  return 0;
}

int write_overdrive(Node& node, unsigned index, std::string_view text) {
  Gpu& gpu = node.gpus[index];
  const Level level = gpu.settings.level;
  if (level != Level::manual && level != Level::determinism) return EINVAL;
  const auto words = split(trim(text), ' ');
  if (words.size() == 3 && words[0] == "s") return stage(gpu, words[1], words[2]);
  if (words.size() == 1 && words[0] == "c")
    return commit(node, index, gpu.staged.value_or(hardware_range(gpu.spec())));
  if (words.size() != 1 || words[0] != "r") return EINVAL;
  // The driver's trap: in determinism mode a reset takes the memory clock for the graphics ceiling.
  gpu.staged.reset();
  const unsigned ceiling = level == Level::determinism ? gpu.spec().memory_mhz : gpu.spec().max_mhz;
  return commit(node, index, {gpu.spec().min_mhz, ceiling});
}

std::string read_graphics_levels(const Node& node, unsigned gpu) {
  const ClockRange hardware = hardware_range(node.gpus[gpu].spec());
  // An older driver's list ends at the limits in force.
  const auto range = node.driver.old_clock_table ? node.gpus[gpu].settings.lock.value_or(hardware) : hardware;
  return graphics_levels(range, operating_point(node, gpu).clock_mhz);
}

}  // namespace

void add_settings(const Branch& device, const Spec& spec, const Driver& driver) {
  device.sensor("power_dpm_force_performance_level", read_level, write_level);
  device.sensor("pp_dpm_sclk", read_graphics_levels);
  if (spec.radeon != Radeon::none) {
    add_radeon_settings(device, driver);
    return;
  }
  device.sensor("pp_dpm_mclk", read_memory_levels);
  device.sensor("pp_od_clk_voltage", read_overdrive, write_overdrive);
}

int write_power_cap(Node& node, unsigned gpu, std::string_view text) {
  const Spec& spec = node.gpus[gpu].spec();
  const auto microwatts = parse_integer<std::uint32_t>(trim(text));
  if (!microwatts || !reports_power(node, gpu)) return EINVAL;
  const unsigned watts = *microwatts / 1'000'000;
  if (watts == 0) return 0;
  if (watts < spec.min_limit_watts || watts > spec.max_limit_watts) return EINVAL;
  for (unsigned die = gpu; die < std::min(gpu + spec.dies, node.gpu_count()); ++die) {
    apply(node, {.gpu = die, .setting = Setting::power_limit, .value = watts});
  }
  return 0;
}

}  // namespace gputare::sim::amdgpu
