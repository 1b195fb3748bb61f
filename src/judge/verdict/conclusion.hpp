#pragma once

#include <span>
#include <string>
#include <vector>

#include "judge/verdict/context.hpp"
#include "record/model/summary.hpp"

// The steps towards a summary that are the same for one record as for those of sibling tasks.

namespace gputare {

class GpuWatch;

/// Adds one node's gate to the run's. `node` is empty if its blockers name their own.
void add_gate(Summary& summary, GateEnded gate, const std::string& node);

/// Puts the nodes in order, and picks the restore error that stands for all.
void settle_nodes(Summary& summary);

/// Puts the findings in order, and gives the verdict that follows from them.
void give_verdict(Summary& summary);

/// From the GPUs and their findings: stragglers, the verdict and the totals.
void reach_verdict(Summary& summary, const RunContext& run);

int exit_code_of(Verdict verdict, FailOn fail_on);

/// The durations, the judged part and the phases, once CMD's time has both its ends.
void measure_times(Summary& summary, const RunContext& run);

/// Gives each phase the energy of these GPUs, which are in order of node and index.
void measure_phases(std::span<Phase> phases, std::span<const GpuWatch* const> gpus);

/// Takes back all that was found of the whole run, which must not pass for the part's, and says why.
void withdraw_for_unknown_part(Summary& summary, const Error& why);
/// That `why`, if the summary was withdrawn.
std::optional<Error> why_part_is_unknown(const Summary& summary);

/// Adds `unfinished-work` where the benchmark's own figures tell of requests or cases that failed.
void add_unfinished_work(Summary& summary, const RunContext& run);

/// The same for a run that has its verdict, and whose figures have been read anew.
void rejudge_unfinished_work(Summary& summary, const Policy& policy);

/// The user has made that rule a note, or turned it off.
bool accepts_unfinished_work(const Summary& summary);

}  // namespace gputare
