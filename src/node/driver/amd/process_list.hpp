#pragma once

#include <map>
#include <memory>
#include <vector>

#include "node/driver/amd/fdinfo.hpp"
#include "node/driver/amd/kfd_processes.hpp"
#include "node/driver/amd/kfd_topology.hpp"

namespace gputare::amd {

/// Where one GPU's processes are found.
struct ProcessSources {
  PciAddress address;
  /// KFD's `proc` folder, if the host has one.
  std::optional<Path> kfd_folder;
  /// The ids of the GPU's KFD nodes, or why they are not known.
  Reading<std::vector<std::uint64_t>> gpu_ids;
  std::shared_ptr<DrmClientFinder> drm_clients;
  /// The partition that each of `gpu_ids` is. Empty if the GPU is whole.
  std::vector<int> partitions;
};

/// One GPU's processes: KFD's, then the DRM clients that KFD does not know.
class ProcessList {
 public:
  /// `may_draw` means that the GPU drives a display or is an APU, so a DRM client is taken for a graphics
  /// process.
  ProcessList(ProcessSources sources, bool may_draw) : sources_(std::move(sources)), may_draw_(may_draw) {}

  /// `used` is all the memory in use, which decides whether /proc is worth a search.
  Reading<std::vector<GpuProcess>> read(const Reading<Bytes>& used);

 private:
  struct EngineUse {
    Time when;
    Seconds engine_time;
    Reading<Ratio> busy;
  };

  std::vector<GpuProcess> drm_processes(const KfdProcesses& kfd);
  [[nodiscard]] EngineUse engine_use(int pid, Seconds engine_time) const;

  ProcessSources sources_;
  bool may_draw_;
  std::map<int, EngineUse> engine_uses_;
};

}  // namespace gputare::amd
