#include "sim/amdgpu/radeon.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "sim/model/changes.hpp"

namespace gputare::sim::amdgpu {
namespace {

std::string read_radeon_memory(const Node& node, unsigned gpu) {
  std::string text;
  unsigned level = 0;
  for (const unsigned mhz : memory_steps(node.gpus[gpu].spec()))
    text += fmt::format("{}: {}Mhz {}\n", level++, mhz, mhz == node.gpus[gpu].memory_mhz() ? "*" : "");
  return text;
}

/// The levels that the memory may use. Under load it takes the highest.
int write_radeon_memory(Node& node, unsigned gpu, std::string_view text) {
  if (node.gpus[gpu].settings.level != Level::manual) return EINVAL;
  const auto steps = memory_steps(node.gpus[gpu].spec());
  std::vector<unsigned> allowed;
  for (const auto word : split(trim(text), ' ')) {
    const auto level = parse_integer<std::size_t>(word);
    if (!level || *level >= steps.size()) return EINVAL;
    allowed.push_back(steps[*level]);
  }
  const auto [lowest, highest] = std::ranges::minmax(allowed);
  const bool free = lowest == steps.front() && highest == steps.back();
  apply(node, {.gpu = gpu,
               .setting = Setting::memory_lock,
               .value = free ? std::nullopt : std::optional<double>(highest)});
  return 0;
}

/// The driver edits and shows one table, so a staged value reads as if it were in force.
ClockRange edited_table(const Gpu& gpu) {
  return gpu.staged.value_or(gpu.settings.lock.value_or(ClockRange{gpu.spec().min_mhz, gpu.spec().max_mhz}));
}

std::string read_radeon_overdrive(const Node& node, unsigned gpu) {
  const Spec& spec = node.gpus[gpu].spec();
  const std::string memory =
      fmt::format("OD_MCLK:\n0: 97Mhz\n1: {}MHz\nOD_VDDGFX_OFFSET:\n0mV\n", spec.memory_mhz);
  if (spec.radeon == Radeon::rdna4)
    return fmt::format("OD_SCLK_OFFSET:\n0Mhz\n{}OD_RANGE:\nSCLK_OFFSET:    -500Mhz       1000Mhz\n", memory);
  const ClockRange table = edited_table(node.gpus[gpu]);
  return fmt::format("OD_SCLK:\n0: {}Mhz\n1: {}Mhz\n{}OD_RANGE:\nSCLK: {:7}Mhz {:10}Mhz\n", table.min_mhz,
                     table.max_mhz, memory, spec.min_mhz, spec.overdrive_mhz);
}

int edit_table(Gpu& gpu, std::string_view end, std::string_view value) {
  const Spec& spec = gpu.spec();
  const auto mhz = parse_integer<unsigned>(value);
  if (!mhz || (end != "0" && end != "1") || *mhz < spec.min_mhz || *mhz > spec.overdrive_mhz) return EINVAL;
  ClockRange table = edited_table(gpu);
  (end == "0" ? table.min_mhz : table.max_mhz) = *mhz;
  // RDNA2's driver compares the two ends at each edit. RDNA3 leaves that to the firmware, at `c`.
  if (spec.radeon == Radeon::rdna2 && table.min_mhz > table.max_mhz) return EINVAL;
  gpu.staged = table;
  return 0;
}

int upload_table(Node& node, unsigned index) {
  Gpu& gpu = node.gpus[index];
  const ClockRange table = edited_table(gpu);
  if (table.min_mhz > table.max_mhz) return EINVAL;
  gpu.staged.reset();
  const bool stock = table.min_mhz == gpu.spec().min_mhz && table.max_mhz == gpu.spec().max_mhz;
  apply(node, {.gpu = index,
               .setting = Setting::lock,
               .value = stock ? std::nullopt : std::optional<double>(table.max_mhz),
               .min_mhz = table.min_mhz});
  return 0;
}

int write_radeon_overdrive(Node& node, unsigned index, std::string_view text) {
  Gpu& gpu = node.gpus[index];
  const auto words = split(trim(text), ' ');
  if (words.size() == 3 && words[0] == "s") return edit_table(gpu, words[1], words[2]);
  if (words.size() == 1 && words[0] == "c") return upload_table(node, index);
  if (words.size() != 1 || words[0] != "r") return EINVAL;
  gpu.staged = ClockRange{gpu.spec().min_mhz, gpu.spec().max_mhz};
  return 0;
}

}  // namespace

void add_radeon_settings(const Branch& device, const Driver& driver) {
  device.sensor("pp_dpm_mclk", read_radeon_memory, write_radeon_memory);
  if (driver.overdrive) device.sensor("pp_od_clk_voltage", read_radeon_overdrive, write_radeon_overdrive);
}

}  // namespace gputare::sim::amdgpu
