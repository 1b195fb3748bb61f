#pragma once

#include <vector>

#include "commands/slurm_hooks/conclusion.hpp"

namespace gputare::hooks {

/// To syslog and the log file, where they are turned on: slurmd keeps what a hook prints only if it fails.
Result<> write_logs(const std::vector<LogLine>& lines, const HookOptions& options, Time deadline);

}  // namespace gputare::hooks
