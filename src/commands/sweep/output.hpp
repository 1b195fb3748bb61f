#pragma once

#include <string>
#include <vector>

#include "commands/sweep/study.hpp"
#include "output/formats/document.hpp"
#include "output/formats/junit.hpp"
#include "output/style.hpp"

namespace gputare::sweep {

/// The sweep for a terminal, without its failure. The text is empty if there is no point to show.
std::string study_text(const Study& study, const Style& style);
std::string study_json(const Study& study);
/// A row for each point.
std::string study_csv(const Study& study);
/// A case for each point, and one for the whole.
output::TestReport study_junit(const Study& study);
output::Document study_document(const Study& study);

// The wording that the terminal, the page and Markdown share. The text is plain, and not yet printable.

Tone tone_of(const Study& study);

/// "1830 MHz: 2.47 s, 700 W, 1605 MHz, not held (power limit)"
std::string describe_trial(const PointRun& trial, Axis axis);

/// A row for each point, with a column for each of the benchmark's first few metrics.
Table points_table(const Study& study);

/// The conclusions from the points, the most important first.
std::vector<output::Paragraph> answers(const Study& study);

/// Why the verdict is not clean, and which runs were left out.
std::vector<output::Paragraph> caveats(const Study& study);

/// "--lock-clocks 1605", if a search found it, or a higher clock of the list did not hold.
std::optional<std::string> flag_to_use(const Study& study);

/// "20 runs at 5 clocks on GPU 0 (NVIDIA H100 80GB HBM3)"
std::string extent_text(const Study& study);

}  // namespace gputare::sweep
