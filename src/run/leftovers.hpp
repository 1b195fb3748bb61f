#pragma once

#include <vector>

#include "ownership/ownership.hpp"
#include "run/site.hpp"

namespace gputare {

/// Names the run's processes that the last look found on these GPUs and, with --kill-leftovers, ends them.
void settle_leftovers(const RunContext& run, const std::vector<int>& indexes, RunIdentity identity);

}  // namespace gputare
