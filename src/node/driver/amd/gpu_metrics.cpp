#include "node/driver/amd/gpu_metrics.hpp"

#include <algorithm>

namespace gputare::amd {
namespace {

constexpr std::size_t header_size = 4;

/// Where a table keeps `count` little-endian values of `width` bytes. The default stands for a field that the
/// table lacks.
struct Field {
  std::size_t offset = 0;
  std::size_t width = 0;
  std::size_t count = 0;
};

constexpr Field u16(std::size_t offset, std::size_t count = 1) { return {offset, 2, count}; }
constexpr Field u32(std::size_t offset) { return {offset, 4, 1}; }
constexpr Field u64(std::size_t offset) { return {offset, 8, 1}; }

struct Layout {
  Field hotspot, edge;
  double units_per_degree = 1;
  Field power;
  double units_per_watt = 1;
  Field busy, memory_busy, clock, memory_clock, energy, throttle_bits, ticks;
  std::array<Field, 3> power_residency, heat_residency, prochot_residency;
};

// This takes the average clock, since an idle RX 7600S gives a "current" one of 1200 MHz where hwmon says 0.
constexpr Layout layout_1_3(bool has_throttle_bits) {
  return {.hotspot = u16(6),
          .edge = u16(4),
          .power = u16(22),
          .busy = u16(16),
          .memory_busy = u16(18),
          .clock = u16(40),
          .memory_clock = u16(58),
          .energy = u64(24),
          .throttle_bits = has_throttle_bits ? u64(112) : Field{}};
}

// `throttle_status` of 1.4 and 1.5 is left out: the driver always writes 0 there.
constexpr Layout layout_mi3xx(std::size_t energy, std::size_t clocks, std::size_t ticks = 0) {
  Layout layout{.hotspot = u16(4),
                .power = u16(10),
                .busy = u16(12),
                .memory_busy = u16(14),
                .clock = u16(clocks, 8),
                .memory_clock = u16(clocks + 40),
                .energy = u64(energy)};
  if (ticks == 0) return layout;
  layout.ticks = u32(ticks);
  layout.prochot_residency = {u32(ticks + 4)};
  layout.power_residency = {u32(ticks + 8)};
  layout.heat_residency = {u32(ticks + 12), u32(ticks + 16), u32(ticks + 20)};
  return layout;
}

// Power and activity are left out: their units differ from chip to chip.
constexpr Layout layout_2(bool has_throttle_bits) {
  return {.edge = u16(4),
          .units_per_degree = 100,
          .clock = u16(64),
          .throttle_bits = has_throttle_bits ? u64(120) : Field{}};
}

constexpr Layout layout_3_0{.edge = u16(4),
                            .units_per_degree = 100,
                            .power = u32(112),
                            .units_per_watt = 1000,
                            .busy = u16(42),
                            .clock = u16(174),
                            .power_residency = {u32(232), u32(236), u32(240)},
                            .heat_residency = {u32(244), u32(248), u32(252)},
                            .prochot_residency = {u32(228)}};

struct FixedVersion {
  int format;
  int content;
  /// The bytes that the fields above need.
  std::size_t least_size;
  Layout layout;
};

constexpr auto fixed_versions = std::to_array<FixedVersion>({
    {1, 1, 60, layout_1_3(false)},
    {1, 2, 60, layout_1_3(false)},
    {1, 3, 120, layout_1_3(true)},
    {1, 4, 282, layout_mi3xx(24, 240)},
    {1, 5, 354, layout_mi3xx(88, 312)},
    {1, 6, 306, layout_mi3xx(16, 264, 32)},
    {1, 7, 338, layout_mi3xx(24, 296, 40)},
    {1, 8, 338, layout_mi3xx(24, 296, 40)},
    {2, 1, 66, layout_2(false)},
    {2, 2, 128, layout_2(true)},
    {2, 3, 128, layout_2(true)},
    {2, 4, 128, layout_2(true)},
    {3, 0, 256, layout_3_0},
});

std::optional<std::uint64_t> load(std::string_view table, Field field, std::size_t index = 0) {
  const std::size_t start = field.offset + (index * field.width);
  if (index >= field.count || start + field.width > table.size()) return std::nullopt;
  std::uint64_t value = 0;
  for (std::size_t byte = field.width; byte-- > 0;)
    value = value << 8U | static_cast<unsigned char>(table[start + byte]);
  return value;
}

/// All bits set, at the field's own width, means "not available".
std::optional<RawCounter> available(std::string_view table, Field field, std::size_t index = 0) {
  const auto value = load(table, field, index);
  if (!value) return std::nullopt;
  const std::uint64_t mask = ~std::uint64_t{0} >> (64 - (8 * field.width));
  if (*value == mask) return std::nullopt;
  return RawCounter{*value, mask};
}

/// The mean over a field's values: the clock has one for each die.
template <class T>
Reading<T> quantity(std::string_view table, Field field, double divisor = 1) {
  double sum = 0;
  int count = 0;
  for (std::size_t index = 0; index < field.count; ++index) {
    if (const auto raw = available(table, field, index)) {
      sum += static_cast<double>(raw->value);
      ++count;
    }
  }
  if (count == 0) return Missing::not_supported;
  return T{sum / count / divisor};
}

Field* field_with_id(Layout& layout, std::uint64_t id) {
  switch (id) {
    case 0: return &layout.hotspot;
    case 3: return &layout.power;
    case 4: return &layout.busy;
    case 5: return &layout.memory_busy;
    case 7: return &layout.energy;
    case 9: return &layout.ticks;
    case 10: return &layout.prochot_residency.front();
    case 11: return &layout.power_residency.front();
    case 12:
    case 13:
    case 14: return &layout.heat_residency.at(id - 12);
    case 33: return &layout.clock;
    case 37: return &layout.memory_clock;
    default: return nullptr;
  }
}

/// From 1.9 on a table describes itself: a count, then for each attribute a key and its values, packed.
std::optional<Layout> walk_attributes(std::string_view table) {
  const auto attributes = load(table, u32(header_size));
  if (!attributes) return std::nullopt;
  Layout layout;
  std::size_t offset = header_size + 4;
  for (std::uint64_t seen = 0; seen < *attributes; ++seen) {
    const auto key = load(table, u64(offset));
    if (!key) return std::nullopt;
    const std::uint64_t type = *key >> 20U & 0xfU;
    if (type > 7) return std::nullopt;
    // Widths have changed within 1.9, so only the key knows them.
    const Field field{offset + 8, std::size_t{1} << (type / 2), *key & 0x3ffU};
    if (Field* const known = field_with_id(layout, *key >> 10U & 0x3ffU)) *known = field;
    offset = field.offset + (field.width * field.count);
  }
  if (offset != table.size()) return std::nullopt;
  return layout;
}

GpuMetrics decode(std::string_view table, const Layout& layout, GpuMetrics metrics) {
  const auto group = [&](const std::array<Field, 3>& fields) {
    return Residencies::Group{available(table, fields[0]), available(table, fields[1]),
                              available(table, fields[2])};
  };
  metrics.understood = true;
  metrics.temperature = quantity<Celsius>(table, layout.hotspot, layout.units_per_degree);
  if (!metrics.temperature)
    metrics.temperature = quantity<Celsius>(table, layout.edge, layout.units_per_degree);
  metrics.power = quantity<Watts>(table, layout.power, layout.units_per_watt);
  metrics.busy = quantity<Ratio>(table, layout.busy, 100);
  metrics.memory_busy = quantity<Ratio>(table, layout.memory_busy, 100);
  metrics.clock = quantity<Megahertz>(table, layout.clock);
  metrics.memory_clock = quantity<Megahertz>(table, layout.memory_clock);
  if (const auto energy = available(table, layout.energy)) metrics.energy = energy->value;
  if (const auto bits = available(table, layout.throttle_bits)) metrics.throttle_bits = bits->value;
  metrics.residencies = {available(table, layout.ticks), group(layout.power_residency),
                         group(layout.heat_residency), group(layout.prochot_residency)};
  return metrics;
}

constexpr std::uint64_t bit_range(unsigned first, unsigned last) {
  return (std::uint64_t{2} << last) - (std::uint64_t{1} << first);
}

constexpr std::uint64_t power_or_current_bits = bit_range(0, 7) | bit_range(16, 23) | bit_range(56, 57);
constexpr std::uint64_t heat_bits = bit_range(32, 43);
constexpr std::uint64_t hotspot_bit = bit_range(36, 36);
constexpr std::uint64_t regulator_alarm_bits = bit_range(44, 45);
// PROCHOT is a pin by which the board slows the chip, as NVIDIA's power brake is.
constexpr std::uint64_t prochot_bits = bit_range(46, 47);

constexpr Celsius assumed_critical{100};
constexpr Celsius near_critical{10};

constexpr Seconds tick = 1ms;
// A counter that falls has wrapped only if that explains it with a gain of under ten minutes.
constexpr std::uint64_t most_ticks_across_a_wrap = 600'000;

Reading<std::uint64_t> gain(const RawCounter& before, const RawCounter& now) {
  const std::uint64_t ticks = (now.value - before.value) & now.mask;
  if (now.value < before.value && ticks > most_ticks_across_a_wrap) return Missing::counter_reset;
  return ticks;
}

}  // namespace

Reading<GpuMetrics> parse_gpu_metrics(std::string_view bytes) {
  const auto size = load(bytes, u16(0));
  if (!size || *size < header_size || *size > bytes.size()) return Missing::garbled;
  const std::string_view table = bytes.substr(0, *size);
  const GpuMetrics version{.format = static_cast<unsigned char>(table[2]),
                           .content = static_cast<unsigned char>(table[3])};

  if (version.format == 1 && version.content >= 9) {
    if (const auto layout = walk_attributes(table)) return decode(table, *layout, version);
    if (version.content == 9) return Missing::garbled;
    return version;
  }
  const auto* const fixed = std::ranges::find_if(fixed_versions, [&](const FixedVersion& row) {
    return row.format == version.format && row.content == version.content;
  });
  if (fixed == fixed_versions.end()) return version;
  if (table.size() < fixed->least_size) return Missing::garbled;
  return decode(table, fixed->layout, version);
}

ThrottleReasons reasons_from_bits(std::uint64_t bits, const Reading<Celsius>& hotspot,
                                  const Reading<Celsius>& critical) {
  // RDNA3 and RDNA4 set the hotspot bit almost always, even idle at 37 °C.
  if (hotspot && *hotspot < critical.value_or(assumed_critical) - near_critical) bits &= ~hotspot_bit;

  ThrottleReasons reasons{0};
  if ((bits & power_or_current_bits) != 0) reasons.bits |= ThrottleReasons::power_cap;
  if ((bits & heat_bits) != 0) reasons.bits |= ThrottleReasons::software_thermal;
  if ((bits & regulator_alarm_bits) != 0) reasons.bits |= ThrottleReasons::hardware_thermal;
  if ((bits & prochot_bits) != 0) reasons.bits |= ThrottleReasons::power_brake;
  return reasons;
}

Reading<std::uint64_t> ResidencyTracker::Total::advance(const Residencies::Group& now) {
  std::optional<std::uint64_t> highest;
  Reading<std::uint64_t> gained = Missing::not_read;
  for (std::size_t limit = 0; limit < now.size(); ++limit) {
    if (!now.at(limit)) continue;
    highest = std::max(highest.value_or(0), now.at(limit)->value);
    if (!previous_.at(limit) || gained.is(Missing::counter_reset)) continue;
    // Limits overlap, so the longest is taken and not their sum.
    const auto ticks = gain(*previous_.at(limit), *now.at(limit));
    if (!ticks || !gained || *ticks > *gained) gained = ticks;
  }
  previous_ = now;
  ticks_ = gained ? ticks_.value_or(0) + *gained : highest;
  if (!highest) return Missing::not_supported;
  return gained;
}

Reading<Seconds> ResidencyTracker::Total::time() const {
  if (!ticks_) return Missing::not_supported;
  return tick * static_cast<double>(*ticks_);
}

Throttling ResidencyTracker::update(const Residencies& now) {
  const auto elapsed = all_.advance({now.ticks});
  const std::array gains{std::pair{power_.advance(now.power), ThrottleReasons::power_cap},
                         std::pair{heat_.advance(now.heat), ThrottleReasons::software_thermal},
                         std::pair{prochot_.advance(now.prochot), ThrottleReasons::power_brake}};

  Throttling throttling;
  // Without the count of all ticks, as on an APU, the length of a tick is not known.
  if (now.ticks) throttling = {Missing::not_supported, power_.time(), heat_.time(), prochot_.time()};

  for (const auto& [gained, bit] : gains) {
    if (gained.is(Missing::not_supported)) continue;
    if (!gained) {
      throttling.reasons = gained.error();
      return throttling;
    }
    const std::uint64_t so_far = throttling.reasons ? throttling.reasons->bits : 0;
    // A GPU at its full clock also touches the power limit for a tick now and then.
    const std::uint64_t least = bit == ThrottleReasons::power_cap && elapsed ? *elapsed / 10 : 0;
    throttling.reasons = ThrottleReasons{so_far | (*gained > least ? bit : 0)};
  }
  if (throttling.reasons && elapsed.is(Missing::counter_reset)) throttling.reasons = Missing::counter_reset;
  if (throttling.reasons && elapsed && *elapsed == 0) throttling.reasons = Missing::stale;
  return throttling;
}

}  // namespace gputare::amd
