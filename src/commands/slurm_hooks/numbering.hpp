#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "commands/slurm_hooks/job.hpp"
#include "node/selection/runtime_devices.hpp"
#include "record/model/hook.hpp"

// From the entries of Slurm's variables to GPUs. It reads no file.

namespace gputare::hooks {

/// What Slurm gives out: a whole GPU, a MIG instance or an AMD partition.
using Device = selection::RuntimeDevice;
using Devices = selection::RuntimeDevices;

struct JobGpus {
  Devices devices;
  /// The hook is shown only the job's GPUs, so their indexes here are not the node's.
  bool renumbered = false;
};

/// One vendor's devices in that order, with each divided GPU's parts in its place.
Devices in_order(std::span<const GpuInfo> gpus, Vendor vendor, GpuOrder order);

/// All of them, or an error: for an entry that matches nothing, and for numbers that mean other GPUs in one
/// order than in another, unless `meaning` (--gpu-numbers) says which. `inside_job`: in the job's cgroup.
Result<JobGpus> find_job_gpus(std::span<const GpuInfo> gpus, const Job& job,
                              const std::optional<std::string>& meaning, bool inside_job);

}  // namespace gputare::hooks
