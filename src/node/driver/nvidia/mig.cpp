#include "node/driver/nvidia/mig.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "node/driver/nvidia/identity.hpp"

namespace gputare::nvidia {
namespace {

std::optional<int> as_id(const Reading<unsigned>& id) {
  return id ? std::optional(static_cast<int>(*id)) : std::nullopt;
}

}  // namespace

bool is_in_mig_mode(Gpu& gpu) {
  return gpu.read_current(gpu.api().mig_mode).value_or(0) == nvml::mig_enabled;
}

void MigInstances::refresh(Gpu& parent) {
  constexpr unsigned most_slots = 64;
  const nvml::Functions& api = parent.api();
  const std::vector<Gpu> known = std::exchange(handles_, {});
  units_.clear();
  const unsigned slots = std::min(parent.read(api.mig_slots).value_or(0), most_slots);
  for (unsigned slot = 0; slot < slots; ++slot) {
    // An empty slot, or someone else's, may come ahead of ours.
    const auto handle = parent.read(api.mig_handle, slot);
    if (!handle) continue;
    const auto same = std::ranges::find(known, *handle, &Gpu::handle);
    Gpu& instance = handles_.emplace_back(same == known.end() ? Gpu(api, *handle) : *same);
    units_.push_back({.order = static_cast<int>(slot),
                      .uuid = read_uuid(instance).value_or(""),
                      .gpu_instance = as_id(instance.read(api.gpu_instance)),
                      .compute_instance = as_id(instance.read(api.compute_instance))});
    if (wanted_.empty() || std::ranges::count(wanted_, units_.back().uuid) > 0) continue;
    handles_.pop_back();
    units_.pop_back();
  }
}

Reading<MemoryUse> MigInstances::memory() {
  MemoryUse sum;
  std::set<int> counted;
  for (std::size_t place = 0; place < handles_.size(); ++place) {
    // The compute instances of one GPU instance share its memory, and each reports all of it.
    if (const auto id = units_[place].gpu_instance; id && !counted.insert(*id).second) continue;
    const auto memory = read_memory(handles_[place]);
    if (!memory) return memory;
    sum = {sum.total + memory->total, sum.used + memory->used, memory->includes_reserve};
  }
  return sum;
}

}  // namespace gputare::nvidia
