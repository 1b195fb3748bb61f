#pragma once

#include <vector>

#include "judge/ownership/ownership.hpp"
#include "session/target.hpp"

namespace gputare {

/// Names the run's processes that the last look found on these GPUs and, with --kill-leftovers, ends them.
void settle_leftovers(const TargetContext& run, const std::vector<int>& indexes, RunIdentity identity);

}  // namespace gputare
