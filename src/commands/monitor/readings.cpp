#include "commands/monitor/readings.hpp"

#include <algorithm>
#include <array>

#include "record/model/gpu.hpp"

namespace gputare::monitor {
namespace {

/// A GPU that sleeps, or that supports none of these readings, does not count as failing.
bool all_core_readings_fail(const Sample& sample) {
  const auto lack = [](const auto& reading) {
    return reading ? std::nullopt : std::optional{reading.error()};
  };
  const std::array lacks{lack(sample.memory_used), lack(sample.busy), lack(sample.clock), lack(sample.power),
                         lack(sample.temperature)};
  const auto shows_life = [](std::optional<Missing> why) { return !why || why == Missing::asleep; };
  const auto is_a_failure = [](std::optional<Missing> why) {
    return why != Missing::not_supported && why != Missing::not_read;
  };
  return std::ranges::none_of(lacks, shows_life) && std::ranges::any_of(lacks, is_a_failure);
}

}  // namespace

std::optional<Error> why_absent(const GpuState& gpu) {
  if (auto error = unusable(gpu)) return error;
  if (all_core_readings_fail(gpu.readings))
    return Error{"it gives none of its memory, load, clock, power and temperature",
                 "see gputare doctor, and look for GPU errors in dmesg"};
  return std::nullopt;
}

bool reports_xids(const GpuInfo& gpu) {
  return gpu.vendor == Vendor::nvidia && std::ranges::count(gpu.remarks, unheard_faults_remark) == 0;
}

}  // namespace gputare::monitor
