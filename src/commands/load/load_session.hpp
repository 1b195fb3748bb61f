#pragma once

#include <optional>
#include <vector>

#include "commands/load/load_result.hpp"
#include "session/client/supervisor.hpp"

// `gputare load`: a supervisor whose children are the workers.

namespace gputare {

/// How often a load tells how it goes.
constexpr Seconds load_report_interval = 1s;

/// Chooses the GPUs, and leaves the environment as a command on them would have it.
Result<OpenLoad> find_gpus_to_load(Supervisor& supervisor, const Options& options);

struct AppliedLoads {
  std::vector<LoadTotal> totals;
  /// The first, which ended the rest.
  std::optional<Error> error;
};

/// The loads one after another, each on all of the GPUs at once. Progress goes to standard error.
AppliedLoads apply_loads(Supervisor& supervisor, const OpenLoad& setup, std::vector<ApplyLoad> plan);

}  // namespace gputare
