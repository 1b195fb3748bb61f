#pragma once

#include <vector>

#include "judge/verdict/context.hpp"
#include "record/model/summary.hpp"

// Under `srun --ntasks-per-node=8 gputare run`, each task has a record, and each GPU is watched by one task.

namespace gputare {

/// Adds to one task's summary what its siblings found on the GPUs that it left to them.
void add_siblings_findings(Summary& summary, const RunContext& run);

/// The summaries of one step's tasks become one, in the place of the first. The others stay as they are.
/// A task's second run in that step is merged with the others' second runs.
std::vector<Summary> merge_siblings(std::vector<Summary> summaries);

}  // namespace gputare
