// NVML: changing settings.
#include "sim/nvml/call.hpp"
#include "sim/nvml/sensors.hpp"
#include "sim/nvml/session.hpp"

namespace gputare::sim::nvml {
namespace {

constexpr unsigned symbolic_tdp = 0xffffff01;
constexpr unsigned symbolic_unlimited = 0xffffff02;
/// An estimate: no getter or capture shows a base clock.
constexpr double base_share_of_top_clock = 0.75;

/// Applies the change that `body` fills in, unless `body` refuses it.
template <class Body>
Status change(const Call& call, Setting setting, Body body) {
  if (call.status != success) return call.status;
  if (!call.is_privileged()) return no_permission;
  Change wanted{.gpu = call.device.gpu, .setting = setting, .value = std::nullopt};
  const Status status = body(wanted);
  return status != success || call.faults.ignore ? status : request(wanted);
}

Status fill_lock(const Spec& spec, unsigned min_mhz, unsigned max_mhz, Change& lock) {
  if (min_mhz == symbolic_unlimited && max_mhz == symbolic_unlimited) return success;
  const bool symbolic = min_mhz >= symbolic_tdp;
  if (symbolic != (max_mhz >= symbolic_tdp) || (!symbolic && min_mhz > max_mhz)) return invalid_argument;
  const auto step = [&](unsigned mhz, unsigned unlimited) {
    if (mhz == symbolic_unlimited) return unlimited;
    return nearest_clock_step(spec, mhz == symbolic_tdp ? base_share_of_top_clock * spec.max_mhz : mhz);
  };
  lock.min_mhz = step(min_mhz, spec.min_mhz);
  lock.value = step(max_mhz, spec.max_mhz);
  return success;
}

/// Hopper's memory clock can be locked only by reloading the driver.
bool can_lock_memory(const Spec& spec) {
  return spec.architecture >= Architecture::ampere && spec.architecture != Architecture::hopper &&
         spec.memory_mhz != 0;
}

}  // namespace

extern "C" {

Status nvmlDeviceSetGpuLockedClocks(const Device* device, unsigned min_mhz, unsigned max_mhz) {
  const Call call = enter(__func__, device);
  return change(call, Setting::lock,
                [&](Change& lock) { return fill_lock(call.spec(), min_mhz, max_mhz, lock); });
}

Status nvmlDeviceResetGpuLockedClocks(const Device* device) {
  return change(enter(__func__, device), Setting::lock, [](Change&) { return success; });
}

Status nvmlDeviceSetMemoryLockedClocks(const Device* device, unsigned min_mhz, unsigned max_mhz) {
  const Call call = enter(__func__, device);
  return change(call, Setting::memory_lock, [&](Change& lock) {
    if (!can_lock_memory(call.spec())) return not_supported;
    lock.value = nearest_memory_step(call.spec(), max_mhz);
    return min_mhz <= max_mhz ? success : invalid_argument;
  });
}

Status nvmlDeviceResetMemoryLockedClocks(const Device* device) {
  const Call call = enter(__func__, device);
  return change(call, Setting::memory_lock,
                [&](Change&) { return can_lock_memory(call.spec()) ? success : not_supported; });
}

Status nvmlDeviceSetPowerManagementLimit(const Device* device, unsigned limit_in_milliwatts) {
  const Call call = enter(__func__, device);
  return change(call, Setting::power_limit, [&](Change& limit) {
    const double watts = limit_in_milliwatts / 1e3;
    if (!limit_milliwatts(call, watts)) return not_supported;
    limit.value = watts;
    return watts >= call.spec().min_limit_watts && watts <= call.spec().max_limit_watts ? success
                                                                                        : invalid_argument;
  });
}

Status nvmlDeviceSetPersistenceMode(const Device* device, unsigned enabled) {
  return change(enter(__func__, device), Setting::persistence, [&](Change& mode) {
    mode.value = enabled;
    return enabled <= 1 ? success : invalid_argument;
  });
}

// The real library has no such functions: nvidia-smi reaches vboost through a private table.
Status nvmlPrivateSetVboost(const Device* device, unsigned value) {
  const Call call = enter(__func__, device);
  return change(call, Setting::vboost, [&](Change& slider) {
    if (call.spec().max_vboost == 0) return not_supported;
    slider.value = value;
    return value <= call.spec().max_vboost ? success : invalid_argument;
  });
}

Status nvmlPrivateGetVboost(const Device* device, unsigned* out) {
  return answer_value(enter(__func__, device), out, [](const Call& call) {
    return only_if(call.spec().max_vboost > 0, call.gpu().settings.vboost);
  });
}

Status nvmlDeviceGetPersistenceMode(const Device* device, unsigned* out) {
  return answer_value(enter(__func__, device), out,
                      [](const Call& call) { return call.gpu().settings.persistence ? 1U : 0U; });
}

Status nvmlDeviceGetComputeMode(const Device* device, unsigned* out) {
  return answer_value(enter(__func__, device), out, [](const Call&) { return 0U; });
}

}  // extern "C"
}  // namespace gputare::sim::nvml
