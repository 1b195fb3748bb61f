#pragma once

#include <string>

#include "judge/verdict/context.hpp"
#include "record/model/summary.hpp"

// The steps towards a summary that are the same for one record as for those of sibling tasks.

namespace gputare {

/// Adds one node's gate to the run's. `node` is empty if its blockers name their own.
void add_gate(Summary& summary, GateEnded gate, const std::string& node);

/// Puts the nodes in order, and picks the restore error that stands for all.
void settle_nodes(Summary& summary);

/// Puts the findings in order, and gives the verdict that follows from them.
void give_verdict(Summary& summary);

/// From the GPUs and their findings: stragglers, the verdict and the totals.
void reach_verdict(Summary& summary, const RunContext& run);

int exit_code_of(Verdict verdict, FailOn fail_on);

}  // namespace gputare
