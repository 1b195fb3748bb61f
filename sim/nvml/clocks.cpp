// NVML: clocks, and the reasons that hold them down.
#include <vector>

#include "sim/nvml/call.hpp"
#include "sim/nvml/sensors.hpp"

namespace gputare::sim::nvml {
namespace {

std::optional<unsigned> clock_of_type(const Call& call, unsigned type, unsigned graphics_mhz) {
  if (type == memory_clock) return only_if(call.spec().memory_mhz != 0, call.spec().memory_mhz);
  return only_if(type <= video_clock, graphics_mhz);
}

/// At its power limit a GPU hunts about the clock that it can afford, and names the cap in only some samples.
struct Hunting {
  double share_of_clock;
  bool names_the_cap;
};

Hunting hunting_at(double now) {
  constexpr double step_seconds = 0.07;  // Out of step with the usual sampling intervals.
  constexpr auto steps = std::to_array<Hunting>({{1, true},
                                                 {1.015, true},
                                                 {1.03, false},
                                                 {1, true},
                                                 {0.97, true},
                                                 {0.985, true},
                                                 {1, true},
                                                 {1.015, false},
                                                 {1, true},
                                                 {0.985, true},
                                                 {1, true}});
  return steps.at(static_cast<std::size_t>(now / step_seconds) % steps.size());
}

unsigned current_clock(const Call& call) {
  const unsigned mhz = sensed_clock_mhz(call.node, call.device.gpu);
  const OperatingPoint point = call.point();
  if (!point.uncapped_mhz || mhz != point.clock_mhz) return mhz;
  return std::min(*point.uncapped_mhz,
                  nearest_clock_step(call.spec(), mhz * hunting_at(call.node.now).share_of_clock));
}

/// A GeForce idles at its lowest memory clock, and computes one step below its highest.
unsigned current_memory_clock(const Call& call) {
  if (const auto mhz = call.logged(Column::memory_clock)) return static_cast<unsigned>(*mhz);
  const std::vector<unsigned> steps = memory_steps(call.spec());
  if (call.spec().data_centre || steps.size() < 2 || call.gpu().settings.memory_lock_mhz)
    return call.gpu().memory_mhz();
  return call.point().has_context ? steps[steps.size() - 2] : steps.front();
}

std::optional<std::uint64_t> current_reasons(const Call& call) {
  if (!call.offers(Column::reasons)) return std::nullopt;
  if (const auto bits = call.logged(Column::reasons)) return static_cast<std::uint64_t>(*bits);
  const OperatingPoint point = call.point();
  const bool capped = point.uncapped_mhz ? hunting_at(call.node.now).names_the_cap : point.power_cap.shown;
  const auto bit = [](bool set, std::uint64_t value) { return set ? value : 0; };
  const bool hardware = point.hw_slowdown || point.hw_thermal.shown || point.power_brake.shown;
  // An open context takes the idle bit away, even while it rests.
  return bit(!point.has_context, 0x1) | bit(capped, 0x4) | bit(hardware, 0x8) |
         bit(point.sw_thermal.shown, 0x20) | bit(point.hw_thermal.shown, 0x40) |
         bit(point.power_brake.shown, 0x80);
}

std::uint64_t supported_reasons(const Call& /*call*/) { return 0x1ff; }

Status application_clock(const Call& call, unsigned type, unsigned* out) {
  if (call.status == success && call.node.driver.branch >= 590) return deprecated;
  return answer_value(call, out, [&](const Call&) {
    const Spec& spec = call.spec();
    const unsigned mhz = spec.application_mhz != 0 ? spec.application_mhz : spec.max_mhz;
    return spec.data_centre ? clock_of_type(call, type, mhz) : std::nullopt;
  });
}

}  // namespace

extern "C" {

Status nvmlDeviceGetClockInfo(const Device* device, unsigned type, unsigned* out) {
  return answer_value(enter(__func__, device), out, [&](const Call& call) {
    if (type == memory_clock)
      return only_if(call.spec().memory_mhz != 0 && call.offers(Column::memory_clock),
                     current_memory_clock(call));
    return only_if(type <= video_clock && call.offers(Column::clock), current_clock(call));
  });
}

Status nvmlDeviceGetMaxClockInfo(const Device* device, unsigned type, unsigned* out) {
  return answer_value(enter(__func__, device), out,
                      [&](const Call& call) { return clock_of_type(call, type, call.spec().max_mhz); });
}

Status nvmlDeviceGetApplicationsClock(const Device* device, unsigned type, unsigned* out) {
  return application_clock(enter(__func__, device), type, out);
}

Status nvmlDeviceGetDefaultApplicationsClock(const Device* device, unsigned type, unsigned* out) {
  return application_clock(enter(__func__, device), type, out);
}

Status nvmlDeviceGetSupportedMemoryClocks(const Device* device, unsigned* count, unsigned* out) {
  const Call call = enter(__func__, device);
  return answer(call, count, [&] {
    std::vector<unsigned> steps = memory_steps(call.spec());
    std::ranges::reverse(steps);
    return call.spec().memory_mhz == 0 ? not_supported : copy_list(steps, count, out);
  });
}

Status nvmlDeviceGetSupportedGraphicsClocks(const Device* device, unsigned memory_mhz, unsigned* count,
                                            unsigned* out) {
  const Call call = enter(__func__, device);
  return answer(call, count, [&] {
    if (call.spec().memory_mhz == 0) return not_supported;
    if (memory_mhz != nearest_memory_step(call.spec(), memory_mhz)) return not_found;
    std::vector<unsigned> steps = clock_steps(call.spec());
    std::erase_if(steps, [&](unsigned mhz) { return mhz > top_clock_at(call.spec(), memory_mhz); });
    return copy_list(steps, count, out);
  });
}

Status nvmlDeviceGetClockOffsets(const Device* device, ClockOffset* out) {
  const Call call = enter(__func__, device);
  return answer(call, out, [&] {
    if (out->version != version_of<ClockOffset>(1)) return version_mismatch;
    out->mhz = out->min_mhz = out->max_mhz = 0;
    return success;
  });
}

Status nvmlDeviceGetPerformanceState(const Device* device, unsigned* out) {
  return answer_value(enter(__func__, device), out, [](const Call& call) {
    // Data-centre GPUs idle in P0; a GeForce idles in P8 and computes in P2.
    if (call.spec().data_centre) return 0U;
    return call.point().has_context ? 2U : 8U;
  });
}

Status nvmlDeviceGetCurrentClocksEventReasons(const Device* device, std::uint64_t* out) {
  return answer_value(enter(__func__, device), out, current_reasons);
}

Status nvmlDeviceGetCurrentClocksThrottleReasons(const Device* device, std::uint64_t* out) {
  return answer_value(enter(__func__, device), out, current_reasons);
}

Status nvmlDeviceGetSupportedClocksEventReasons(const Device* device, std::uint64_t* out) {
  return answer_value(enter(__func__, device), out, supported_reasons);
}

Status nvmlDeviceGetSupportedClocksThrottleReasons(const Device* device, std::uint64_t* out) {
  return answer_value(enter(__func__, device), out, supported_reasons);
}

Status nvmlDeviceGetViolationStatus(const Device* device, unsigned policy, ViolationTime* out) {
  return answer_value(enter(__func__, device), out, [&](const Call& call) {
    const auto total = violation_nanoseconds(call, policy);
    return only_if(total.has_value(), ViolationTime{microseconds_since_1970(), total.value_or(0)});
  });
}

}  // extern "C"
}  // namespace gputare::sim::nvml
