#include "commands/health/readings.hpp"

#include <type_traits>

#include "record/codec/fields/event.hpp"
#include "record/model/telemetry_fields.hpp"

namespace gputare::health {

std::vector<NamedReading> readings_of(const ExaminedGpu& gpu) {
  std::vector<NamedReading> readings;
  const auto add = [&]<class T>(std::string_view key, const Reading<T>& reading) {
    if (reading.is(Missing::not_read) || key == "driver_seconds") return;
    std::erase_if(readings, [&](const NamedReading& earlier) { return earlier.key == key; });
    if (!reading) {
      readings.push_back({key, reading.error()});
    } else if constexpr (std::is_constructible_v<NamedReading::Value, T>) {
      readings.push_back({key, NamedReading::Value{*reading}});
    } else {
      readings.push_back({key, NamedReading::Value{reading->value}});
    }
  };
  for (const TelemetryField& field : plain_fields) add(field.key, field.get(gpu.state.sample));
  GpuHealth health = gpu.health;
  fields(add, health);
  return readings;
}

}  // namespace gputare::health
