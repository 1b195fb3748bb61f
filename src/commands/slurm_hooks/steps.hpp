#pragma once

#include "commands/slurm_hooks/job.hpp"
#include "commands/slurm_hooks/options.hpp"
#include "commands/slurm_hooks/report.hpp"

namespace gputare::hooks {

/// Does all of a hook's work on its node. No wait for the driver, or for another process, goes past
/// `deadline`, which may move whenever `progress` passes on a new start time.
void take_steps(Hook hook, const Job& job, HookOptions options, const Time& deadline,
                ReportBuilder& progress);

}  // namespace gputare::hooks
