#include "node/driver/amd/sensors.hpp"

#include <fmt/format.h>

#include "node/driver/amd/clock_tables.hpp"

namespace gputare::amd {
namespace {

constexpr double energy_units_per_joule = 65536;
/// amdgpu lets a card idle for 5 s before it suspends it.
constexpr Seconds awake_after_work = 500ms;

Reading<Ratio> read_percent(const Card& card, const Attribute& file) {
  return card.quantity(file, 100, Ratio{0}, Ratio{1});
}

Reading<Megahertz> read_hertz(const Card& card, const Attribute& file) {
  return card.quantity(file, 1e6, Megahertz{0}, Megahertz{20'000});
}

Reading<Celsius> read_millidegrees(const Card& card, const Attribute& file) {
  return card.quantity(file, 1e3, Celsius{-273}, Celsius{250});
}

/// Only a sensor that does not exist is replaced: one that fails is reported.
template <class T>
void fall_back(Reading<T>& reading, const Reading<GpuMetrics>& metrics, Reading<T> GpuMetrics::* member) {
  if (reading.is(Missing::not_supported)) reading = metrics ? (*metrics).*member : metrics.error();
}

/// The list of levels is the last resort, since older cards mark the level that was asked for and not the one
/// reached.
void fall_back_on_levels(Reading<Megahertz>& clock, const Card& card, const Attribute& levels) {
  if (!clock.is(Missing::not_supported)) return;
  const auto text = card.text(levels);
  clock = text ? parse_current_level(*text) : text.error();
}

void set_counters_missing(Sample& sample, Missing why) {
  sample.throttle_reasons = why;
  sample.energy = why;
  sample.power_capped_time = sample.thermal_time = sample.power_brake_time = why;
}

constexpr Bytes most_memory = gibibytes(1 << 20);

}  // namespace

Sample sample_without_sensors(Missing why) {
  Sample sample;
  sample.busy = sample.memory_busy = why;
  sample.clock = sample.memory_clock = why;
  sample.power = why;
  sample.temperature = why;
  set_counters_missing(sample, why);
  return sample;
}

Sensors::Sensors(const Card& card, const Model& model)
    : card_(card),
      power_state_(polled(card.power_state())),
      busy_(polled(card.attribute("gpu_busy_percent"))),
      memory_busy_(polled(card.attribute("mem_busy_percent"))),
      clock_(polled(card.hwmon_attribute("freq1_input"))),
      memory_clock_(polled(card.hwmon_attribute("freq2_input"))),
      clock_levels_(card.attribute("pp_dpm_sclk")),
      memory_clock_levels_(card.attribute("pp_dpm_mclk")),
      instant_power_(polled(card.hwmon_attribute("power1_input"))),
      average_power_(polled(card.hwmon_attribute("power1_average"))),
      junction_(polled(card.hwmon_attribute("temp2_input"))),
      edge_(polled(card.hwmon_attribute("temp1_input"))),
      metrics_(polled(card.attribute("gpu_metrics"))),
      // Guests show a limit of 0.
      critical_(card.quantity(card.hwmon_attribute("temp2_crit"), 1e3, Celsius{1}, Celsius{250})),
      is_instinct_(model.family != Family::other),
      has_twin_(model.has_twin) {
  if (has_twin_) {
    const auto cap = card.microwatts(card.hwmon_attribute("power1_cap"));
    is_second_die_ = cap ? *cap == Watts{0} : !instant_power_.offered && !average_power_.offered;
  }
  if (card.is_asleep(power_state_)) return;
  const auto metrics = read_metrics();
  show_an_apu_ = metrics && metrics->format >= 2;
}

std::vector<std::string> Sensors::remarks() const {
  std::vector<std::string> remarks;
  if (unknown_metrics_version_)
    remarks.push_back(
        fmt::format("gpu_metrics version {} is unknown to this gputare, so throttling is unknown",
                    *unknown_metrics_version_));
  if (is_second_die_) remarks.emplace_back("its power is unknown: the board's first die reports for both");
  if (power_covers_twin()) remarks.emplace_back("its power and energy cover both dies of the board");
  return remarks;
}

Reading<GpuMetrics> Sensors::read_metrics() {
  const auto bytes = card_.bytes(metrics_);
  if (!bytes) return bytes.error();
  auto metrics = parse_gpu_metrics(*bytes);
  if (!metrics) return metrics;
  if (metrics->understood) {
    metrics_were_understood_ = true;
    return metrics;
  }
  // The version is fixed while the driver is loaded.
  if (metrics_were_understood_) return Missing::garbled;
  unknown_metrics_version_ = fmt::format("{}.{}", metrics->format, metrics->content);
  return Missing::not_supported;
}

Sample Sensors::read() {
  // Up to Linux 6.12 reading a sensor wakes the card, so watching it would keep it awake.
  const Time now = BootClock::now();
  if (now >= awake_until_ && card_.is_asleep(power_state_)) return sample_without_sensors(Missing::asleep);

  Sample sample;
  sample.busy = read_percent(card_, busy_);
  if (sample.busy && *sample.busy > Ratio{0}) awake_until_ = after(now, awake_after_work);
  sample.clock = read_hertz(card_, clock_);
  sample.memory_clock = read_hertz(card_, memory_clock_);
  sample.power = card_.microwatts(instant_power_);
  if (sample.power.is(Missing::not_supported)) sample.power = card_.microwatts(average_power_);
  sample.temperature = read_millidegrees(card_, junction_);
  if (sample.temperature.is(Missing::not_supported)) sample.temperature = read_millidegrees(card_, edge_);

  auto metrics = read_metrics();
  // A table gives 0 W where it has no sensor.
  if (metrics && metrics->power == Reading<Watts>{Watts{0}}) metrics->power = Missing::not_supported;
  fall_back(sample.busy, metrics, &GpuMetrics::busy);
  // On an Instinct the file only repeats the table.
  const bool table_tells = is_instinct_ && metrics && metrics->memory_busy;
  sample.memory_busy = table_tells ? metrics->memory_busy : read_percent(card_, memory_busy_);
  fall_back(sample.memory_busy, metrics, &GpuMetrics::memory_busy);
  fall_back(sample.clock, metrics, &GpuMetrics::clock);
  fall_back(sample.memory_clock, metrics, &GpuMetrics::memory_clock);
  fall_back_on_levels(sample.clock, card_, clock_levels_);
  fall_back_on_levels(sample.memory_clock, card_, memory_clock_levels_);
  fall_back(sample.power, metrics, &GpuMetrics::power);
  fall_back(sample.temperature, metrics, &GpuMetrics::temperature);
  if (metrics) {
    add_counters(sample, *metrics);
  } else {
    set_counters_missing(sample, metrics.error());
  }

  if (is_second_die_) {
    sample.power = Missing::not_supported;
    sample.energy = Missing::not_supported;
  }
  return sample;
}

void Sensors::add_counters(Sample& sample, const GpuMetrics& metrics) {
  const Throttling throttling = residencies_.update(metrics.residencies);
  sample.throttle_reasons = throttling.reasons;
  sample.power_capped_time = throttling.power_capped_time;
  sample.thermal_time = throttling.thermal_time;
  sample.power_brake_time = throttling.power_brake_time;
  if (metrics.throttle_bits) {
    const auto& hotspot = sample.temperature ? sample.temperature : metrics.temperature;
    sample.throttle_reasons = reasons_from_bits(*metrics.throttle_bits, hotspot, critical_);
  }

  // Radeon cards leave the accumulator at 0, or count in a unit that is not documented.
  const bool unit_is_known = is_instinct_ || (metrics.format == 1 && metrics.content >= 4);
  sample.energy = Missing::not_supported;
  if (unit_is_known && metrics.energy > 0U)
    sample.energy = Joules{static_cast<double>(*metrics.energy) / energy_units_per_joule};
}

Vram::Vram(const Card& card, const Model& model)
    : card_(card), used_(polled(card.attribute("mem_info_vram_used"))) {
  Attribute total = card.attribute("mem_info_vram_total");
  // The driver makes both files or neither, so a lone one is a fault and must not pass for an idle GPU.
  const bool has_vram = used_.offered || total.offered || (model.family != Family::other && !model.is_apu);
  used_.offered = total.offered = has_vram;
  total_ = card.quantity(total, 1, Bytes{1}, most_memory);
  if (model.is_apu) lent_ = card.attribute("mem_info_gtt_used");
}

Reading<Bytes> Vram::used() const {
  const auto used = card_.quantity(used_, 1, Bytes{0}, total_.value_or(most_memory));
  return used && !total_ ? total_.error() : used;
}

Reading<Bytes> Vram::lent() const { return card_.quantity(lent_, 1, Bytes{0}, most_memory); }

Reading<Bytes> Vram::most_lent() const {
  return card_.quantity(card_.attribute("mem_info_gtt_total"), 1, Bytes{1}, most_memory);
}

Reading<Bytes> Vram::used_with_lent() const {
  const auto own = used();
  const auto borrowed = lent();
  return own && borrowed ? *own + *borrowed : own;
}

}  // namespace gputare::amd
