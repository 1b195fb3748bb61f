#pragma once

#include <string_view>

#include "output/result.hpp"
#include "session/run.hpp"

// What the commands do with --slurm.
namespace gputare {

/// Calls `supervise` with the job in place of the plan's target.
RunResult supervise_job(const Options& options, RunPlan plan);

CommandResult wait_for_job(const Options& options);

/// Locks the GPUs on every node, or on none.
CommandResult lock_job(const Options& options);

/// Runs `status` or `who` on every node. A node that cannot be read does not hide the others.
CommandResult show_job(std::string_view subcommand, const Options& options);

CommandResult restore_job(const Options& options);

}  // namespace gputare
