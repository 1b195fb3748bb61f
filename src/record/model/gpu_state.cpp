#include "record/model/gpu_state.hpp"

#include <algorithm>
#include <type_traits>

#include "base/overloaded.hpp"

namespace gputare {
namespace {

// NVIDIA has defined fewer than 200 Xids.
constexpr std::size_t most_kinds_of_xid = 256;

// A GPU that cannot be opened may not tell its UUID, or even its address.
bool is_listed_again(const GpuInfo& known, const GpuInfo& listed) {
  if (!known.uuid.empty() && known.uuid == listed.uuid) return true;
  if (known.pci_address && listed.pci_address) return known.pci_address == listed.pci_address;
  return known.index == listed.index && (known.uuid.empty() || listed.uuid.empty());
}

void take_health(GpuState& gpu, const GpuHealth& health) {
  gpu.health = health;
  // Samples carry the error counts only at the start of a watch.
  gpu.readings.corrected_errors = health.corrected_errors;
  gpu.readings.uncorrected_errors = health.uncorrected_errors;
}

void count_xid(GpuState& gpu, Time time, int xid) {
  if (gpu.xids.size() >= most_kinds_of_xid && !gpu.xids.contains(xid)) return;
  XidCount& seen = gpu.xids[xid];
  seen = {seen.count + 1, time};
}

}  // namespace

const GpuState* NodeState::observe(const Event& event) {
  const GpuState* sampled_gpu = nullptr;
  const auto update_gpu =
      Overloaded{[&](GpuState& gpu, const Sampled& sampled) {
                   take_sample(gpu, event.time, sampled.sample);
                   sampled_gpu = &gpu;
                 },
                 [&](GpuState& gpu, const ProcessesListed& listed) {
                   last_list(gpu) = listed.processes;
                   note_source_of(listed, gpu.info);
                 },
                 [](GpuState& gpu, const SettingsRead& read) { gpu.settings = read.settings; },
                 [](GpuState& gpu, const HealthRead& read) { take_health(gpu, read.health); },
                 [](GpuState& gpu, const ProfilingOpened& opened) { gpu.profiling_error = opened.error; },
                 [&](GpuState& gpu, const Fault& fault) {
                   if (fault.xid) count_xid(gpu, event.time, *fault.xid);
                 }};
  std::visit(Overloaded{[&](const Hello& hello) { take_hello(hello); },
                        [&]<class Body>(const Body& body) {
                          if constexpr (std::is_invocable_v<decltype(update_gpu), GpuState&, const Body&>) {
                            if (GpuState* const gpu = find(body.gpu)) update_gpu(*gpu, body);
                          }
                        }},
             event.body);
  return sampled_gpu;
}

void NodeState::take_hello(const Hello& hello) {
  hello_ = hello;
  if (on_hello_ == OnHello::keep_gpus) return;
  gpus_.clear();
  for (const auto& info : hello.gpus) gpus_.push_back({.info = info});
  last_lists_.assign(gpus_.size(), {});
}

void NodeState::merge_gpus(const std::vector<GpuInfo>& listed_gpus) {
  for (GpuState& gpu : gpus_)
    gpu.info.error = Error{"the driver no longer lists it", "look for GPU errors in dmesg"};
  for (const GpuInfo& listed : listed_gpus) {
    const auto known =
        std::ranges::find_if(gpus_, [&](const GpuState& gpu) { return is_listed_again(gpu.info, listed); });
    if (known == gpus_.end()) {
      gpus_.push_back({.info = listed});
    } else if (listed.error) {
      known->info.error = listed.error;
    } else {
      // The driver numbers only the GPUs that it still has, and a new index would start new series.
      const int index = listed_gpus.size() < gpus_.size() ? known->info.index : listed.index;
      known->info = listed;
      known->info.index = index;
    }
  }
  last_lists_.resize(gpus_.size());
}

GpuState* NodeState::find(const std::string& uuid) {
  const auto gpu =
      std::ranges::find_if(gpus_, [&](const GpuState& known) { return known.info.uuid == uuid; });
  return gpu == gpus_.end() ? nullptr : &*gpu;
}

std::vector<GpuProcess>& NodeState::last_list(const GpuState& gpu) {
  return last_lists_[static_cast<std::size_t>(&gpu - gpus_.data())];
}

void NodeState::take_sample(GpuState& gpu, Time time, const Sample& sample) {
  gpu.sampled_at = time;
  gpu.sample = sample;
  for (const TelemetryField& field : telemetry_fields)
    if (const auto value = field.get(sample); !value.is(Missing::not_read)) field.set(gpu.readings, value);
  if (sample.process_count.is(Missing::not_read)) return;
  gpu.processes = sample.process_count.map([&](Count /*listed*/) { return last_list(gpu); });
  // Unlisted memory is worked out from the process list, so each new list, or failure to list, outdates it.
  gpu.unlisted_memory = gpu.readings.unlisted_memory = sample.unlisted_memory;
}

std::vector<std::string> NodeState::uuids(const std::vector<int>& indexes) const {
  std::vector<std::string> found;
  found.reserve(indexes.size());
  for (const int index : indexes) found.push_back(at(index).info.uuid);
  return found;
}

std::optional<Seconds> age_of(const GpuProcess& process, const GpuState& gpu) {
  if (!process.facts || process.facts->id.start_ticks == 0 || !gpu.sampled_at) return std::nullopt;
  const Seconds age = Seconds{gpu.sampled_at->time_since_epoch()} -
                      static_cast<double>(process.facts->id.start_ticks) * start_tick;
  // The list is read a moment after the sample. A start that is later still is from another boot's /proc.
  return age > -1s ? std::optional{std::max(age, Seconds{0})} : std::nullopt;
}

std::optional<Error> unusable(const GpuState& gpu) {
  if (gpu.info.error) return gpu.info.error;
  if (gpu.sample.memory_used.is(Missing::device_lost) || gpu.processes.is(Missing::device_lost))
    return Error{"the driver has lost it", "look for GPU errors in dmesg; it needs a reset or a reboot"};
  return std::nullopt;
}

}  // namespace gputare
