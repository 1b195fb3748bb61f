#pragma once

#include "judge/verdict/context.hpp"
#include "record/model/summary.hpp"

namespace gputare {

/// Adds `unfinished-work` where the benchmark's own figures tell of requests or cases that failed.
void add_unfinished_work(Summary& summary, const RunContext& run);

/// The same for a run that has its verdict, and whose figures have been read anew.
void rejudge_unfinished_work(Summary& summary, const Policy& policy);

/// The user has made that rule a note, or turned it off.
bool accepts_unfinished_work(const Summary& summary);

}  // namespace gputare
