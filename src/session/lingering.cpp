#include "session/lingering.hpp"

#include <algorithm>

namespace gputare {
namespace {

constexpr Seconds level_for_long_enough = 2s;
constexpr Seconds longest_afterwatch = 5s;

struct Suspect {
  int index;
  Bytes opening;
  Bytes level;
  Time level_since;
};

bool has_living_process(const GpuState& gpu) {
  return !gpu.processes || std::ranges::any_of(*gpu.processes, [](const GpuProcess& process) {
    return process.lookup != Lookup::exited;
  });
}

}  // namespace

void LingeringMemory::note_opening(const NodeState& node, const std::vector<int>& indexes) {
  if (node.hello().sees_host_pids) return;
  for (const int index : indexes) {
    const auto& gpu = node.at(index);
    if (gpu.sample.memory_used && !gpu.info.lists_host_pids && !gpu.info.shares_host_memory)
      gpus_[gpu.info.uuid] = {index, *gpu.sample.memory_used};
  }
}

void LingeringMemory::note(const ProcessesListed& listed) {
  const auto gpu = gpus_.find(listed.gpu);
  if (gpu != gpus_.end() && std::ranges::any_of(listed.processes, [](const GpuProcess& process) {
        return process.memory.value_or(Bytes{0}) == Bytes{0};
      }))
    gpu->second.lacks_sizes = true;
}

std::vector<Lingered> LingeringMemory::find(Supervisor& supervisor, const Thresholds& thresholds) const {
  const Time start = BootClock::now();
  std::vector<Suspect> suspects;
  for (const auto& [uuid, gpu] : gpus_)
    if (gpu.lacks_sizes) suspects.push_back({gpu.index, gpu.opening, gpu.opening, start});

  std::vector<Lingered> found;
  const auto is_settled = [&](Suspect& suspect) {
    const auto& gpu = supervisor.node().at(suspect.index);
    const auto& used = gpu.sample.memory_used;
    if (!used || *used - suspect.opening <= thresholds.unaccounted_memory || has_living_process(gpu))
      return true;
    if (!gpu.processes->empty() || suspect.level - *used > thresholds.unaccounted_spread) {
      suspect.level_since = *gpu.sampled_at;
      suspect.level = *used;
    }
    suspect.level = std::max(suspect.level, *used);
    const Seconds lasted = *gpu.sampled_at - suspect.level_since;
    if (lasted >= level_for_long_enough) found.push_back({gpu.info.uuid, *used - suspect.opening, lasted});
    return lasted >= level_for_long_enough;
  };
  while (true) {
    for (auto suspect = suspects.begin(); suspect != suspects.end();)
      suspect = is_settled(*suspect) ? suspects.erase(suspect) : suspect + 1;
    if (suspects.empty() || !supervisor.can_go_on() || BootClock::now() - start >= longest_afterwatch)
      return found;
    supervisor.poll(after(start, longest_afterwatch));
  }
}

}  // namespace gputare
