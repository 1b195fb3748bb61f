#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "commands/slurm_hooks/numbering.hpp"

// The files by which dcgm-exporter, AMD's exporter and Jobstats learn which job has a GPU.

namespace gputare::hooks {

/// What each exporter calls the job's GPUs.
struct MappingNames {
  std::vector<std::string> dcgm_exporter;
  std::vector<std::string> amd_exporter;
  std::vector<std::string> jobstats;
};

/// Where the driver has not shown the whole node, Slurm's entries serve as far as they are the same names.
MappingNames name_for_exporters(std::span<const GpuInfo> gpus, const std::optional<JobGpus>& found,
                                const Job& job, const HookOptions& options);

/// A folder that fails does not stop the others. `deadline` ends the wait for another job's hook.
std::vector<Error> enter_job(const Job& job, const MappingNames& names, const HookOptions& options,
                             Time deadline);
/// From whichever files name it, so it needs neither a driver nor a prolog before it.
std::vector<Error> remove_job(const Job& job, const HookOptions& options, Time deadline);

}  // namespace gputare::hooks
