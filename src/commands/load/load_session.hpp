#pragma once

#include <optional>
#include <vector>

#include "commands/load/load_result.hpp"
#include "session/client/supervisor.hpp"


namespace gputare {

/// How often a load reports its progress.
constexpr Seconds load_report_interval = 1s;

/// Chooses the GPUs, and leaves the environment as a command on them would have it.
Result<OpenLoad> find_gpus_to_load(Supervisor& supervisor, const Options& options);

struct AppliedLoads {
  std::vector<LoadTotal> totals;
  /// The first error, which ended the remaining loads.
  std::optional<Error> error;
};

/// Applies the loads one after another, each on all of the GPUs at once. Progress goes to standard error.
AppliedLoads apply_loads(Supervisor& supervisor, const OpenLoad& setup, std::vector<ApplyLoad> plan);

}  // namespace gputare
