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

/// Where the driver has not shown the whole node, Slurm's entries are used as far as they match an exporter's
/// names.
MappingNames name_for_exporters(std::span<const GpuInfo> gpus, const std::optional<JobGpus>& found,
                                const Job& job, const HookOptions& options);

/// Adds the job to each exporter's folder, even if another folder fails. `deadline` ends the wait for another
/// job's hook.
std::vector<Error> enter_job(const Job& job, const MappingNames& names, const HookOptions& options,
                             Time deadline);
/// Removes the job from whichever files name it, and so needs neither a driver nor an earlier prolog.
std::vector<Error> remove_job(const Job& job, const HookOptions& options, Time deadline);

}  // namespace gputare::hooks
