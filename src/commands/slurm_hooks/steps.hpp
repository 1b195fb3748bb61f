#pragma once

#include "commands/slurm_hooks/job.hpp"
#include "commands/slurm_hooks/outcome.hpp"
#include "session/config/options.hpp"

namespace gputare::hooks {

/// All that a hook does on its node. No wait for the driver, or for another process, goes past `deadline`,
/// which may move whenever `progress` passes on a new start time.
void take_steps(Hook hook, const Job& job, Options options, const Time& deadline, Progress& progress);

}  // namespace gputare::hooks
