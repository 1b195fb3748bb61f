#pragma once

#include <span>
#include <vector>

#include "judge/verdict/gpu_watch.hpp"

// What a summary says of the judged part and of the phases.

namespace gputare {

/// The durations, the judged part and the phases, once CMD's time has both its ends.
void measure_times(Summary& summary, const RunContext& run);

/// Gives each phase the energy of these GPUs, which are in order of node and index.
void measure_phases(std::span<Phase> phases, std::span<const GpuWatch* const> gpus);

/// Takes back all that was found of the whole run, which must not pass for the part's, and says why.
void withdraw_for_unknown_part(Summary& summary, const Error& why);
/// That `why`, if the summary was withdrawn.
std::optional<Error> why_part_is_unknown(const Summary& summary);

/// Adds a sibling task's to those of the tasks before it. `all.gpus` and `task.gpus` are as yet apart.
void merge_parts(Summary& all, const Summary& task);

}  // namespace gputare
