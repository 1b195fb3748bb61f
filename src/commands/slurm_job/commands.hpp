#pragma once

#include <string_view>

#include "session/run.hpp"

// The subcommands with --slurm. All but the first print their result and return the exit code, unless a
// signal ends them.

namespace gputare {

/// Calls `supervise` with the job in place of the plan's target.
RunResult supervise_job(const Options& options, RunPlan plan);

int wait_for_job(const Options& options);

/// Locks the GPUs on every node, or on none.
int lock_job(const Options& options);

/// Runs `status` or `who` on every node. A node that cannot be read does not hide the others.
int show_job(std::string_view subcommand, const Options& options);

int restore_job(const Options& options);

}  // namespace gputare
