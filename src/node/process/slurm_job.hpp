#pragma once

#include <optional>
#include <string_view>

#include "base/os/files.hpp"
#include "record/model/process.hpp"

namespace gputare {

/// A process's job and step: by its cgroup, else by the title of the slurmstepd above it. No variable puts
/// a process in a job, so a salloc shell on a login node is in none.
std::optional<SlurmStep> slurm_step_of(const Path& procfs, int pid);

/// The job and step of this process.
std::optional<SlurmStep> own_slurm_step();

/// What the environment of a process in `step`, or of its ancestors there, says about that job.
JobDetails read_job_details(const Path& procfs, int pid, const SlurmStep& step);

/// Parses a process title such as "slurmstepd: [7.batch]".
std::optional<SlurmStep> parse_stepd_title(std::string_view title);

}  // namespace gputare
