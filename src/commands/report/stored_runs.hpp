#pragma once

#include <vector>

#include "output/run/exports.hpp"
#include "session/rejudge.hpp"

namespace gputare {

/// A stored record's summary and timeline, from one reading.
Result<output::JudgedRun> judge_with_timeline(const RunInput& input, const Flags& flags, ResultFiles files,
                                              Detail detail, const OnEvent& on_event = nullptr);

/// Merges the runs of one step's sibling tasks into one.
std::vector<output::JudgedRun> merge_sibling_runs(std::vector<output::JudgedRun> runs);

/// Whether `run` is that record's run, or was merged from it.
bool is_of_record(const output::JudgedRun& run, const Path& record);

}  // namespace gputare
