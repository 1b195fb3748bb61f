#include "node/driver/nvidia/sensors.hpp"

#include <algorithm>
#include <utility>

#include "node/driver/nvidia/gpu.hpp"

namespace gputare::nvidia {
namespace {

// The places of the slowdown counters in their triple, which are the same under either numbering.
constexpr unsigned software_thermal = 0;
constexpr unsigned hardware_thermal = nvml::hardware_thermal_field - nvml::software_thermal_field;
constexpr unsigned power_brake = nvml::power_brake_field - nvml::software_thermal_field;
constexpr std::array slowdown_counters{software_thermal, hardware_thermal, power_brake};

// Counters that have every bit set lie beyond these; real ones would take a century to get there.
constexpr double most_seconds = 1e10;
constexpr double most_joules = 1e15;

nvml::Return code_unless_impostor(unsigned id, const nvml::FieldValue& field) {
  // Under the other numbering a slowdown counter's id is a power-smoothing setting, which also succeeds.
  const bool is_impostor = id >= nvml::old_software_thermal_field && field.nvmlReturn == nvml::success &&
                           field.valueType != nvml::unsigned_long_long_type;
  return is_impostor ? nvml::not_supported : code_of(field);
}

template <class Number>
Reading<Seconds> from_nanoseconds(const Reading<Number>& time) {
  return in_unit<Seconds>(time, 1e9, most_seconds);
}

template <class Number>
Reading<Joules> from_millijoules(const Reading<Number>& energy) {
  return in_unit<Joules>(energy, 1e3, most_joules);
}

Reading<Seconds> read_violation_time(Gpu& gpu, unsigned policy) {
  return from_nanoseconds(
      member_of(gpu.read(gpu.api().violation_time, policy), &nvml::ViolationTime::violationTime));
}

Reading<Celsius> read_temperature(Gpu& gpu) {
  constexpr double hottest = 200;
  const auto answer = gpu.fill(gpu.api().temperature,
                               {.version = nvml::temperature_version, .sensorType = nvml::chip_sensor});
  if (answer.is(Missing::not_supported))
    return in_unit<Celsius>(gpu.read(gpu.api().old_temperature, nvml::chip_sensor), 1, hottest);
  return in_unit<Celsius>(member_of(answer, &nvml::Temperature::temperature), 1, hottest);
}

Reading<ThrottleReasons> read_throttle_reasons(Gpu& gpu) {
  const auto bits = gpu.read(gpu.api().throttle_reasons);
  if (!bits) return bits.error();
  if (*bits == nvml::not_available) return Missing::garbled;
  return ThrottleReasons{*bits};
}

/// The two kinds of thermal slowdown may overlap, so this is an upper bound.
Reading<Seconds> sum(const Reading<Seconds>& software, const Reading<Seconds>& hardware) {
  if (!software) return software;
  if (!hardware) return hardware;
  return *software + *hardware;
}

template <class Answer>
Reading<MemoryUse> checked(const Reading<Answer>& answer, bool includes_reserve) {
  if (!answer) return answer.error();
  const auto total = in_bytes(member_of(answer, &Answer::total));
  if (!total || answer->total == 0 || answer->used > answer->total) return Missing::garbled;
  return MemoryUse{*total, Bytes{static_cast<double>(answer->used)}, includes_reserve};
}

}  // namespace

Sensors::Sensors(const Quirks& quirks) {
  if (quirks.may_have_old_slowdown_fields) slowdown_candidates_.push_back(nvml::old_software_thermal_field);
  if (quirks.may_have_new_slowdown_fields) slowdown_candidates_.push_back(nvml::software_thermal_field);
  for (const unsigned id : {nvml::power_capped_field, nvml::energy_field, nvml::instant_power_field})
    fields_[id] = {};
  for (const unsigned first : slowdown_candidates_)
    for (const unsigned counter : slowdown_counters) fields_[first + counter] = {};
}

void Sensors::read_fields(Gpu& gpu) {
  std::vector<nvml::FieldValue> batch;
  for (const auto& [id, field] : fields_)
    if (!field.support.is_lacking()) batch.push_back({.fieldId = id});
  if (batch.empty()) return;

  const nvml::Return code =
      gpu.api().field_values(gpu.handle(), static_cast<int>(batch.size()), batch.data());
  auto answer = batch.begin();
  for (auto& [id, field] : fields_) {
    if (field.support.is_lacking()) continue;
    const auto why = field.support.note(code == nvml::success ? code_unless_impostor(id, *answer) : code);
    field.value = why ? Reading<double>(*why) : number_in(*answer);
    ++answer;
  }
}

void Sensors::drop_doubtful_slowdown_fields() {
  const auto lacks_a_counter = [&](unsigned first) {
    return std::ranges::any_of(slowdown_counters, [&](unsigned counter) {
      return fields_.at(first + counter).support.is_lacking();
    });
  };
  const auto answers = [&](unsigned first) {
    return std::ranges::all_of(
        slowdown_counters, [&](unsigned counter) { return fields_.at(first + counter).value.has_value(); });
  };
  // If both triples look like counters, nothing tells which is which, and the reason bits must do.
  const bool both_answer = std::ranges::count_if(slowdown_candidates_, answers) > 1;
  for (const unsigned first : std::exchange(slowdown_candidates_, {})) {
    if (both_answer || lacks_a_counter(first)) {
      for (const unsigned counter : slowdown_counters) fields_.erase(first + counter);
    } else {
      slowdown_candidates_.push_back(first);
    }
  }
}

Sample Sensors::sample(Gpu& gpu) {
  const nvml::Functions& api = gpu.api();
  const auto utilization = gpu.read(api.utilization);
  Sample sample{
      .busy = from_percent(member_of(utilization, &nvml::Utilization::gpu)),
      .memory_busy = from_percent(member_of(utilization, &nvml::Utilization::memory)),
      .clock = in_megahertz(gpu.read(api.clock, nvml::sm_clock)),
      .memory_clock = in_megahertz(gpu.read(api.clock, nvml::memory_clock)),
      .temperature = read_temperature(gpu),
      .throttle_reasons = read_throttle_reasons(gpu),
  };

  read_fields(gpu);
  drop_doubtful_slowdown_fields();
  const auto field = [&](unsigned id) { return fields_.at(id).value; };
  // The plain power call averages over a second on most GPUs since Ampere, which blurs a short run.
  sample.power = from_milliwatts(field(nvml::instant_power_field));
  sample.energy = from_millijoules(field(nvml::energy_field));
  sample.power_capped_time = from_nanoseconds(field(nvml::power_capped_field));
  sample.thermal_time = sample.power_brake_time = Missing::not_supported;
  for (const unsigned first : slowdown_candidates_) {
    if (sample.thermal_time) break;
    sample.thermal_time = sum(from_nanoseconds(field(first + software_thermal)),
                              from_nanoseconds(field(first + hardware_thermal)));
    sample.power_brake_time = from_nanoseconds(field(first + power_brake));
  }

  if (sample.power.is(Missing::not_supported)) sample.power = from_milliwatts(gpu.read(api.power));
  if (sample.energy.is(Missing::not_supported)) sample.energy = from_millijoules(gpu.read(api.energy));
  if (sample.power_capped_time.is(Missing::not_supported))
    sample.power_capped_time = read_violation_time(gpu, nvml::power_policy);
  if (sample.thermal_time.is(Missing::not_supported))
    sample.thermal_time = read_violation_time(gpu, nvml::thermal_policy);
  return sample;
}

Reading<MemoryUse> read_memory(Gpu& gpu) {
  const auto answer = gpu.fill(gpu.api().memory_v2, {.version = nvml::memory_version});
  if (!answer.is(Missing::not_supported)) return checked(answer, false);
  return checked(gpu.read(gpu.api().memory_v1), true);
}

}  // namespace gputare::nvidia
