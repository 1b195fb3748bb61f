#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "base/os/files.hpp"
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

}  // namespace gputare::amd
