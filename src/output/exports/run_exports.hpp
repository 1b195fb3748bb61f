#pragma once

#include <span>
#include <vector>

#include "output/exports/outputs.hpp"
#include "output/timeline.hpp"

// What is exported of runs.

namespace gputare::output {

struct JudgedRun {
  Summary summary;
  Timeline timeline;
};

/// As much as these exports draw.
Detail detail_for(const OutputFiles& files);

/// It refers to `run`.
Contents contents_of(const JudgedRun& run);
/// From each run's own, in the same order. The page has a table of the runs, and then the gravest in detail.
Contents contents_of_several(std::span<const JudgedRun> runs, const std::vector<Contents>& each);

Document run_document(const JudgedRun& run);
/// Two of its sections.
void add_timelines(Document& document, const JudgedRun& run);
void add_conditions(Document& document, const JudgedRun& run);

/// A case for CMD, one for each judged GPU, and one for the findings that are about no GPU.
TestReport run_junit(const Summary& summary);

// These two read the records again, and hold no sample for longer than its window.
Result<> write_samples_csv(std::span<const JudgedRun> runs, Sink& sink);
Result<> write_trace(std::span<const JudgedRun> runs, Sink& sink);

}  // namespace gputare::output
