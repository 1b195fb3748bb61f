#include "commands/monitor/latest_state.hpp"

#include <algorithm>
#include <array>

#include "base/overloaded.hpp"
#include "record/model/remarks.hpp"

namespace gputare::monitor {
namespace {

// NVIDIA has defined fewer than 200.
constexpr std::size_t most_kinds_of_xid = 256;

// A GPU that cannot be opened may not tell its UUID, or even its address.
bool is_same_gpu(const GpuInfo& known, const GpuInfo& listed) {
  if (!known.uuid.empty() && known.uuid == listed.uuid) return true;
  if (known.pci_address && listed.pci_address) return known.pci_address == listed.pci_address;
  return known.index == listed.index && (known.uuid.empty() || listed.uuid.empty());
}

void take_sample(Watched& gpu, Time time, const Sample& sample) {
  gpu.sampled_at = time;
  for (const TelemetryField& field : telemetry_fields)
    if (const auto value = field.get(sample); !value.is(Missing::not_read)) field.set(gpu.sample, value);
  // It is worked out from the process list, so each new list, or failure to list, outdates it.
  if (!sample.process_count.is(Missing::not_read)) gpu.sample.unlisted_memory = sample.unlisted_memory;
}

/// A GPU that sleeps, or that offers none of these, is well.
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

void count_xid(Watched& gpu, Time time, int xid) {
  if (gpu.xids.size() >= most_kinds_of_xid && !gpu.xids.contains(xid)) return;
  XidCount& seen = gpu.xids[xid];
  seen = {seen.count + 1, time};
}

}  // namespace

std::optional<Error> Watched::why_absent() const {
  if (info.error) return info.error;
  if (sample.memory_used.is(Missing::device_lost) || sample.process_count.is(Missing::device_lost))
    return Error{"the driver has lost it", "look for GPU errors in dmesg; it needs a reset or a reboot"};
  if (all_core_readings_fail(sample))
    return Error{"it gives none of its memory, load, clock, power and temperature",
                 "see gputare doctor, and look for GPU errors in dmesg"};
  return std::nullopt;
}

bool Watched::hears_of_xids() const {
  return info.vendor == Vendor::nvidia && std::ranges::count(info.remarks, unheard_faults_remark) == 0;
}

void LatestState::seat(const std::vector<GpuInfo>& gpus) {
  for (Watched& gpu : gpus_)
    gpu.info.error = Error{"the driver no longer lists it", "look for GPU errors in dmesg"};
  for (const GpuInfo& listed : gpus) {
    const auto known =
        std::ranges::find_if(gpus_, [&](const Watched& gpu) { return is_same_gpu(gpu.info, listed); });
    if (known == gpus_.end()) {
      gpus_.push_back({.info = listed});
    } else if (listed.error) {
      known->info.error = listed.error;
    } else {
      // The driver counts only the GPUs that it still has, and a new label would start new series.
      const int index = gpus.size() < gpus_.size() ? known->info.index : listed.index;
      known->info = listed;
      known->info.index = index;
    }
  }
}

Watched* LatestState::find(const std::string& uuid) {
  const auto gpu = std::ranges::find_if(gpus_, [&](const Watched& each) { return each.info.uuid == uuid; });
  return gpu == gpus_.end() ? nullptr : &*gpu;
}

void LatestState::observe(const Event& event) {
  std::visit(Overloaded{[&](const Sampled& sampled) {
                          if (auto* const gpu = find(sampled.gpu))
                            take_sample(*gpu, event.time, sampled.sample);
                        },
                        [&](const ProcessesListed& listed) {
                          if (auto* const gpu = find(listed.gpu)) gpu->processes = listed.processes;
                        },
                        [&](const HealthRead& read) {
                          auto* const gpu = find(read.gpu);
                          if (gpu == nullptr) return;
                          gpu->health = read.health;
                          // Samples carry these only at the start of a watch.
                          gpu->sample.corrected_errors = read.health.corrected_errors;
                          gpu->sample.uncorrected_errors = read.health.uncorrected_errors;
                        },
                        [&](const ProfilingOpened& opened) {
                          if (auto* const gpu = find(opened.gpu)) gpu->profiling_error = opened.error;
                        },
                        [&](const Fault& fault) {
                          if (auto* const gpu = find(fault.gpu); gpu != nullptr && fault.xid)
                            count_xid(*gpu, event.time, *fault.xid);
                        },
                        [](const auto& /*other*/) {}},
             event.body);
}

}  // namespace gputare::monitor
