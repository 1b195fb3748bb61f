#pragma once

#include <optional>

#include "commands/slurm_hooks/job.hpp"
#include "commands/slurm_hooks/options.hpp"
#include "output/result.hpp"

namespace gputare::hooks {

/// Does the hook's work, says what came of it, and returns the exit code, all within the hook's time limit
/// from `start`. With `misuse`, the options are those that could be made out: the hook still restores and
/// reports, but ends no process, and can fail only for `error`.
CommandResult run_hook(std::optional<Hook> hook, HookOptions options, const std::optional<Error>& misuse,
                       Time start);

}  // namespace gputare::hooks
