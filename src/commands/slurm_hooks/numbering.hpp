#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "commands/slurm_hooks/job.hpp"
#include "commands/slurm_hooks/options.hpp"
#include "node/selection/runtime_devices.hpp"

// Maps the entries of Slurm's variables to GPUs, without reading any file.

namespace gputare::hooks {

/// What Slurm gives out: a whole GPU, a MIG instance or an AMD partition.
using JobDevice = selection::RuntimeDevice;
using JobDevices = selection::RuntimeDevices;

struct JobGpus {
  JobDevices devices;
  /// The hook is shown only the job's GPUs, so their indexes here are not the node's.
  bool renumbered = false;
};

/// Lists one vendor's devices in this order. A divided GPU is replaced by its parts.
JobDevices in_order(std::span<const GpuInfo> gpus, Vendor vendor, GpuOrder order);

/// Finds all of the job's GPUs. It fails if an entry matches nothing, or if the numbers mean different GPUs
/// in different orders and `meaning` (--gpu-numbers) does not say which order applies. `inside_job` says that
/// the hook runs in the job's cgroup.
Result<JobGpus> find_job_gpus(std::span<const GpuInfo> gpus, const Job& job,
                              const std::optional<std::string>& meaning, bool inside_job);

}  // namespace gputare::hooks
