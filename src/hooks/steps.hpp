#pragma once

#include "config/options.hpp"
#include "hooks/job.hpp"
#include "hooks/outcome.hpp"

namespace gputare::hooks {

/// All that a hook does on its node. No wait for the driver, or for another process, goes past `deadline`.
void take_steps(Hook hook, const Job& job, Options options, Time deadline, Progress& progress);

}  // namespace gputare::hooks
