#pragma once

#include "judge/verdict/context.hpp"
#include "record/model/summary.hpp"

namespace gputare {

/// Holds each judged GPU against the others of its model, on whichever node: adds the `straggler` findings,
/// and names the slowest.
void compare_twins(Summary& summary, const RunContext& run);

}  // namespace gputare
