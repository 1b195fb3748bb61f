#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "base/os/files.hpp"
#include "node/driver/amd/discovery.hpp"
#include "node/driver/amd/fdinfo.hpp"
#include "record/model/event.hpp"
#include "record/model/process.hpp"

namespace gputare::amd {

/// The folders of each process's contexts, by its PID, which is the host's.
using KfdContexts = std::map<int, std::vector<Path>>;

/// `folder` is KFD's `proc` folder.
Reading<KfdContexts> list_kfd_contexts(const Path& folder);

struct KfdProcesses {
  /// The processes with memory or a queue on the GPU. A monitor that only opened /dev/kfd has neither.
  std::vector<GpuProcess> on_gpu;
  /// Every process that KFD knows, in rising order.
  std::vector<int> all_pids;
};

/// Reads KFD's `proc` folder for the GPU whose partitions have these ids. The PIDs are the host's.
/// `partitions` has the number of each partition, or is empty if the GPU is whole.
Reading<KfdProcesses> read_kfd_processes(const Path& folder, std::span<const std::uint64_t> gpu_ids,
                                         std::span<const int> partitions = {});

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

/// Adds whether each of KFD's processes has a queue, and how much they have migrated into this GPU's memory.
void add_kfd_details(ProcessesListed& listed, const ProcessSources& sources);

}  // namespace gputare::amd
