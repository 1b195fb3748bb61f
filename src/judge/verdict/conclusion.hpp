#pragma once

#include <span>
#include <string>
#include <vector>

#include "judge/verdict/context.hpp"
#include "record/model/summary.hpp"

// The last steps from findings to a summary. They serve for one record, and for the merged records of sibling
// tasks.

namespace gputare {

/// Adds one node's gate to the run's. `node` is empty if its blockers name their own.
void add_gate(Summary& summary, GateEnded gate, const std::string& node);

/// Puts the nodes in order, and picks the restore error that stands for all.
void settle_nodes(Summary& summary);

/// Sorts findings by effect, and then by the table of rules. Those of one rule keep their order.
std::vector<Finding> gravest_first(std::vector<Finding> findings);

/// The verdict that the gravest of these findings gives.
Verdict verdict_of(std::span<const Finding> findings);

/// Puts the findings in order, and gives the verdict that follows from them.
void give_verdict(Summary& summary);

/// Adds the stragglers, the verdict and the totals, which follow from the summary's GPUs and findings.
void reach_verdict(Summary& summary, const RunContext& run);

int exit_code_of(Verdict verdict, FailOn fail_on);

/// Fills in the durations, the judged part and the phases. CMD's start and end must be known.
void measure_times(Summary& summary, const RunContext& run);

/// Replaces the findings of the whole run, which must not pass for those of the wanted part, with the reason
/// why that part is unknown.
void withdraw_for_unknown_part(Summary& summary, const Error& why);
/// The reason that was given to `withdraw_for_unknown_part`, if the summary was withdrawn.
std::optional<Error> why_part_is_unknown(const Summary& summary);

/// Adds `unfinished-work` where the benchmark's own metrics tell of requests or cases that failed.
void add_unfinished_work(Summary& summary, const RunContext& run);

/// Applies `unfinished-work` again to a run that has its verdict, and whose metrics have been read anew.
void rejudge_unfinished_work(Summary& summary, const Policy& policy);

/// Whether the user has made `unfinished-work` a note, or has turned it off.
bool accepts_unfinished_work(const Summary& summary);

/// The note of a run in a container that could not see other processes. A command that makes many runs
/// repeats it, since their records often go with the container.
std::optional<Error> note_on_hidden_processes(const Summary& summary);

}  // namespace gputare
