#pragma once

// A run's page, JUnit file, CSV and trace.

#include <span>
#include <vector>

#include "output/files/outputs.hpp"
#include "output/run/timeline.hpp"

namespace gputare::output {

struct JudgedRun {
  Summary summary;
  Timeline timeline;
};

/// How much detail a timeline needs for these files.
Detail detail_for(const OutputFiles& files);

/// What goes into a run's files. The result refers to `run`.
Contents contents_of(const JudgedRun& run);
/// Combines the contents of several runs, which `each` has in the same order. The page has a table of the
/// runs, and then the gravest in detail.
Contents contents_of_several(std::span<const JudgedRun> runs, const std::vector<Contents>& each);

Document run_document(const JudgedRun& run);
/// Two sections of that document, which the page of `validate` has too.
void add_timelines(Document& document, const JudgedRun& run);
void add_conditions(Document& document, const JudgedRun& run);

/// A case for the command, one for each judged GPU, and one for the findings that are about no GPU.
TestReport run_junit(const Summary& summary);

// These two read the records again, and hold no sample for longer than its window.
Result<> write_samples_csv(std::span<const JudgedRun> runs, Sink& sink);
Result<> write_trace(std::span<const JudgedRun> runs, Sink& sink);

}  // namespace gputare::output
