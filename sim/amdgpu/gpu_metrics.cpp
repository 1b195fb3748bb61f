#include "sim/amdgpu/gpu_metrics.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "sim/amdgpu/hwmon.hpp"
#include "sim/model/physics.hpp"
#include "sim/model/sensing.hpp"

namespace gputare::sim::amdgpu {
namespace {

constexpr unsigned first_fixed_layout = 3;
constexpr unsigned packed_layout = 9;
constexpr auto fixed_sizes = std::to_array<std::size_t>({120, 288, 360, 1664, 2208, 3872});
constexpr std::size_t absent = 0;
constexpr int no_id = -1;

/// As the keys of version 1.9 number them.
enum Unit : std::uint64_t { none, mhz, degrees, watts, ns, ten_ns, tenth_gts = 7, percent = 10 };

struct Field {
  /// In versions 1.3, 1.4, 1.5, 1.6, and 1.7 with 1.8.
  std::array<std::size_t, 5> offsets;
  /// In version 1.9.
  int id;
  Unit unit;
  std::size_t width;
  std::uint64_t value;
  /// From version 1.4 on, one for each die.
  std::size_t count = 1;
};

std::uint64_t whole(double value) { return static_cast<std::uint64_t>(std::llround(value)); }

std::uint64_t throttle_bits(const Spec& spec, const OperatingPoint& point) {
  const auto bit = [](bool set, unsigned place) { return std::uint64_t{set} << place; };
  // RDNA3 and RDNA4 show the hot-spot bit even when idle and cold.
  const bool hot_spot = !spec.data_centre || point.sw_thermal.shown || point.hw_thermal.shown;
  return bit(point.power_cap.shown, 0) | bit(hot_spot, 36) | bit(point.power_brake.shown, 46);
}

std::vector<Field> fields_of(const Node& node, unsigned index) {
  const Gpu& gpu = node.gpus[index];
  const Counters& counters = gpu.counters;
  const OperatingPoint point = operating_point(node, index);
  const double age = node.now - counters.since;
  const auto ticks = [](double seconds) { return whole(seconds * 1e3); };
  // clang-format off
  return {
      {{4, absent, absent, absent, absent},   no_id, degrees, 2, edge_celsius(node, index)},
      {{6, 4, 4, 4, 4},                       0, degrees, 2, celsius(node, index)},
      {{8, 6, 6, 6, 6},                       1, degrees, 2, memory_celsius(node, index)},
      {{12, 8, 8, 8, 8},                      2, degrees, 2, edge_celsius(node, index)},
      {{22, 10, 10, 10, 10},                  3, watts, 2, whole(card_watts(node, index))},
      {{16, 12, 12, 12, 12},                  4, percent, 2, utilization_percent(node, index)},
      {{18, 14, 14, 14, 14},                  5, percent, 2, memory_utilization_percent(node, index)},
      {{24, 24, 88, 16, 24},                  7, none, 8, whole(card_joules(node, index) * 65'536)},
      {{32, 32, 96, 24, 32},                  8, ns, 8, whole((node.now + 3600) * 1e9)},
      {{68, 40, 104, absent, absent},         no_id, none, 4, 0},  // The chip's own throttle bits.
      {{112, absent, absent, absent, absent}, no_id, none, 8, throttle_bits(gpu.spec(), point)},
      {{absent, absent, absent, 32, 40},      9, none, 4, ticks(age)},
      {{absent, absent, absent, 36, 44},      10, none, 4, ticks(counters.power_brake_seconds)},
      {{absent, absent, absent, 40, 48},      11, none, 4, ticks(counters.power_cap_seconds)},
      {{absent, absent, absent, 44, 52},      12, none, 4, ticks(counters.sw_thermal_seconds + counters.hw_thermal_seconds)},
      {{absent, absent, absent, 48, 56},      13, none, 4, 0},  // Time that the regulator was too hot.
      {{absent, absent, absent, 52, 60},      14, none, 4, 0},  // Time that the memory was too hot.
      {{74, 48, 112, 60, 68},                 16, none, 2, 16},  // PCIe lanes.
      {{76, 50, 114, 62, 70},                 17, tenth_gts, 2, 320},
      {{80, 56, 120, 68, 76},                 20, percent, 4, ticks(100 * gpu.busy_seconds.total())},
      {{96, 232, 304, 256, 288},              32, ten_ns, 8, whole(age * 1e8)},
      {{40, absent, absent, absent, absent},  no_id, mhz, 2, sensed_clock_mhz(node, index)},
      {{54, 240, 312, 264, 296},              33, mhz, 2, sensed_clock_mhz(node, index), 8},
      {{58, 280, 352, 304, 336},              37, mhz, 2, gpu.memory_mhz()},
  };
  // clang-format on
}

std::string little_endian(std::uint64_t value, std::size_t width, std::size_t count = 1) {
  std::string bytes;
  for (std::size_t byte = 0; byte < width * count; ++byte)
    bytes += static_cast<char>(value >> (8 * (byte % width)));
  return bytes;
}

/// What no field covers keeps all its bits set, which means "not available".
std::string fixed_table(const std::vector<Field>& fields, unsigned content) {
  const std::size_t layout = content - first_fixed_layout;
  std::string table(fixed_sizes[layout], '\xff');
  for (const Field& field : fields) {
    const std::size_t offset = field.offsets[std::min(layout, field.offsets.size() - 1)];
    const std::string bytes = little_endian(field.value, field.width, layout == 0 ? 1 : field.count);
    if (offset != absent) table.replace(offset, bytes.size(), bytes);
  }
  return table;
}

std::string packed_table(const std::vector<Field>& fields) {
  std::string attributes;
  std::uint64_t count = 0;
  for (const Field& field : fields) {
    if (field.id == no_id) continue;
    const auto type = 2 * static_cast<std::uint64_t>(std::countr_zero(field.width));
    const std::uint64_t key =
        field.count | static_cast<std::uint64_t>(field.id) << 10U | type << 20U | field.unit << 24U;
    // Real tables are not in the order of their ids either.
    attributes.insert(0, little_endian(key, 8) + little_endian(field.value, field.width, field.count));
    ++count;
  }
  return std::string(4, '\0') + little_endian(count, 4) + attributes;
}

}  // namespace

std::string gpu_metrics(const Node& node, unsigned gpu) {
  const auto [format, content] =
      node.driver.gpu_metrics.value_or(Driver::MetricsVersion{1, node.gpus[gpu].spec().gpu_metrics_content});
  std::string table(256, '\x5a');
  if (format == 1 && content == packed_layout) table = packed_table(fields_of(node, gpu));
  if (format == 1 && content >= first_fixed_layout && content < packed_layout)
    table = fixed_table(fields_of(node, gpu), content);
  return table.replace(0, 4,
                       little_endian(table.size(), 2) + little_endian(format, 1) + little_endian(content, 1));
}

}  // namespace gputare::sim::amdgpu
