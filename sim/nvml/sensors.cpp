// NVML: utilization, power and temperature.
#include "sim/nvml/sensors.hpp"

namespace gputare::sim::nvml {
namespace {

Status idle_engine(const Call& call, unsigned* percent, unsigned* period_microseconds) {
  answer(call, period_microseconds, [&] { *period_microseconds = 200'000; });
  return answer_value(call, percent, [](const Call& each) { return only_if(each.mig_instances() == 0, 0U); });
}

std::optional<unsigned> current_limit(const Call& call) {
  return limit_milliwatts(call, call.gpu().settings.power_limit_watts);
}

}  // namespace

extern "C" {

Status nvmlDeviceGetUtilizationRates(const Device* device, Utilization* out) {
  return answer_value(enter_any(__func__, device), out, [](const Call& call) {
    const unsigned gpu = call.device.gpu;
    return only_if(
        call.mig_instances() == 0 && call.offers(Column::busy),
        Utilization{utilization_percent(call.node, gpu), memory_utilization_percent(call.node, gpu)});
  });
}

Status nvmlDeviceGetEncoderUtilization(const Device* device, unsigned* percent, unsigned* period) {
  return idle_engine(enter(__func__, device), percent, period);
}

Status nvmlDeviceGetDecoderUtilization(const Device* device, unsigned* percent, unsigned* period) {
  return idle_engine(enter(__func__, device), percent, period);
}

Status nvmlDeviceGetPowerUsage(const Device* device, unsigned* out) {
  return answer_value(enter(__func__, device), out, [](const Call& call) {
    const auto mean = mean_milliwatts(call);
    return mean ? mean : instant_milliwatts(call);
  });
}

Status nvmlDeviceGetTotalEnergyConsumption(const Device* device, std::uint64_t* out) {
  return answer_value(enter(__func__, device), out, energy_millijoules);
}

Status nvmlDeviceGetPowerManagementLimit(const Device* device, unsigned* out) {
  return answer_value(enter(__func__, device), out, current_limit);
}

Status nvmlDeviceGetEnforcedPowerLimit(const Device* device, unsigned* out) {
  return answer_value(enter(__func__, device), out, enforced_milliwatts);
}

Status nvmlDeviceGetPowerManagementDefaultLimit(const Device* device, unsigned* out) {
  return answer_value(enter(__func__, device), out, default_milliwatts);
}

Status nvmlDeviceGetPowerManagementLimitConstraints(const Device* device, unsigned* min, unsigned* max) {
  const Call call = enter(__func__, device);
  answer_value(call, min,
               [](const Call& each) { return limit_milliwatts(each, each.spec().min_limit_watts); });
  return answer_value(call, max,
                      [](const Call& each) { return limit_milliwatts(each, each.spec().max_limit_watts); });
}

Status nvmlDeviceGetTemperature(const Device* device, unsigned sensor, unsigned* out) {
  return answer_value(enter(__func__, device), out,
                      [&](const Call& call) { return sensor == 0 ? chip_celsius(call) : std::nullopt; });
}

Status nvmlDeviceGetTemperatureV(const Device* device, Temperature* out) {
  const Call call = enter(__func__, device);
  return answer(call, out, [&] {
    if (out->version != version_of<Temperature>(1)) return version_mismatch;
    if (out->sensor != 0) return invalid_argument;
    const auto degrees = chip_celsius(call);
    out->celsius = static_cast<int>(degrees.value_or(0));
    return degrees ? success : not_supported;
  });
}

Status nvmlDeviceGetTemperatureThreshold(const Device* device, unsigned threshold, unsigned* out) {
  return answer_value(enter(__func__, device), out,
                      [&](const Call& call) { return threshold_celsius(call, threshold); });
}

Status nvmlDeviceGetMarginTemperature(const Device* device, MarginTemperature* out) {
  const Call call = enter(__func__, device);
  return answer(call, out, [&] {
    if (out->version != version_of<MarginTemperature>(1)) return version_mismatch;
    if (call.spec().architecture < Architecture::ada) return not_supported;
    out->celsius = static_cast<int>(call.spec().operating_celsius()) -
                   static_cast<int>(celsius(call.node, call.device.gpu));
    return success;
  });
}

Status nvmlDeviceGetFanSpeed(const Device* device, unsigned* percent) {
  return answer_value(enter(__func__, device), percent, [](const Call& call) {
    return only_if(!call.spec().data_centre, 30 + utilization_percent(call.node, call.device.gpu) / 2);
  });
}

}  // extern "C"
}  // namespace gputare::sim::nvml
