#include "node/agent/managed_clues.hpp"

#include <algorithm>
#include <cmath>

#include "node/process/managed_memory.hpp"

namespace gputare {
namespace {

/// Well under what the ledger lets pass, and well over the 2 MiB that each CUDA context maps for itself.
constexpr Bytes managed_step = mebibytes(32);
/// More than this on an empty GPU is a predecessor's, and may yet drain.
constexpr Bytes most_own_use = mebibytes(320);

}  // namespace

void ManagedClues::add_to(ProcessesListed& listed, const Reading<Bytes>& unlisted, std::vector<int> holders,
                          Device& device) {
  for (const GpuProcess& process : listed.processes)
    if (process.facts) holders.push_back(process.facts->id.pid);
  std::map<int, Bytes> present;
  for (const int pid : holders) present[pid] = mapped_.contains(pid) ? mapped_[pid] : Bytes{0};
  if (present != mapped_) {
    mapped_ = std::move(present);
    managed_.reset();
    unlisted_at_last_maps_.reset();
  }

  if (unlisted && listed.processes.empty()) own_use_ = std::min(*unlisted, own_use_.value_or(*unlisted));
  const Bytes worth_telling = managed_.value_or(Bytes{0}) + managed_step;
  // An empty AMD GPU uses some memory, which must not bring on a closer look at every list.
  const Bytes usual = vendor_ == Vendor::amd ? own_use_.value_or(Bytes{0}) : Bytes{0};
  if (unlisted && *unlisted - std::min(usual, most_own_use) > worth_telling) {
    const Bytes most = most_managed(listed, *unlisted, device);
    if (most > worth_telling) managed_ = std::min(most, *unlisted);
  }
  listed.managed_memory = managed_;
}

Bytes ManagedClues::most_managed(const ProcessesListed& listed, Bytes unlisted, Device& device) {
  if (vendor_ == Vendor::amd) {
    // The rest of a closer look is for containers alone.
    ProcessesListed closer = listed;
    if (!closer.managed_memory) device.look_closer(closer);
    return closer.managed_memory.value_or(Bytes{0});
  }
  // Reading a process's maps holds up its own mmap calls, so it is done only when there is news to explain.
  if (unlisted_at_last_maps_ && std::abs((unlisted - *unlisted_at_last_maps_).value) <= managed_step.value)
    return Bytes{0};
  unlisted_at_last_maps_ = unlisted;
  Bytes most{0};
  for (auto& [pid, mapped] : mapped_) {
    mapped = std::max(mapped, mapped_managed_memory(procfs_, pid));
    most += mapped;
  }
  return most;
}

}  // namespace gputare
