#include "record/model/gpu_state.hpp"

#include <algorithm>

namespace gputare {

const GpuState* NodeState::observe(const Event& event) {
  const auto find = [&](const std::string& uuid) -> GpuState* {
    const auto gpu =
        std::ranges::find_if(gpus_, [&](const GpuState& known) { return known.info.uuid == uuid; });
    return gpu == gpus_.end() ? nullptr : &*gpu;
  };
  const auto last_list = [&](const GpuState* gpu) -> auto& {
    return last_lists_[static_cast<std::size_t>(gpu - gpus_.data())];
  };

  if (const auto* const hello = std::get_if<Hello>(&event.body)) {
    hello_ = *hello;
    gpus_.clear();
    for (const auto& info : hello->gpus) gpus_.push_back({.info = info});
    last_lists_.assign(gpus_.size(), {});
  } else if (const auto* const listed = std::get_if<ProcessesListed>(&event.body)) {
    if (const auto* const gpu = find(listed->gpu)) last_list(gpu) = listed->processes;
  } else if (const auto* const read = std::get_if<SettingsRead>(&event.body)) {
    if (auto* const gpu = find(read->gpu)) gpu->settings = read->settings;
  } else if (const auto* const sampled = std::get_if<Sampled>(&event.body)) {
    auto* const gpu = find(sampled->gpu);
    if (gpu == nullptr) return nullptr;
    gpu->sampled_at = event.time;
    gpu->sample = sampled->sample;
    if (!gpu->sample.process_count.is(Missing::not_read)) {
      gpu->processes = gpu->sample.process_count.map([&](Count /*listed*/) { return last_list(gpu); });
      gpu->unlisted_memory = gpu->sample.unlisted_memory;
    }
    return gpu;
  }
  return nullptr;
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
