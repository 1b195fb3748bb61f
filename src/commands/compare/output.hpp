#pragma once

#include <string>
#include <vector>

#include "commands/compare/comparison.hpp"
#include "output/files/outputs.hpp"
#include "output/formats/document.hpp"

namespace gputare::comparing {

/// The comparison for a terminal: the answer, and then what it rests on. It leaves out `failure`, which goes
/// to standard error.
std::string render_comparison(const Comparison& comparison, const Style& style);

std::string comparison_json(const Comparison& comparison);

/// The counted runs' times, as hyperfine's --export-json has them.
std::string hyperfine_json(const Comparison& comparison);

/// What goes into a comparison's files. The result refers to `comparison`.
output::Contents export_contents(const Comparison& comparison);

// The wording that the terminal and the page share. All of it is plain text.

/// "wall time", or the metric's name.
std::string title_of(const ComparedMetric& measure);

/// "3.1% slower (2.4 to 3.8%)".
std::string describe_change(const Comparison& comparison, const Contrast& contrast);

/// "B is 3.1% slower (2.4 to 3.8%), and the clock was 3% lower: look at the machine, not at your code".
std::string describe(const Comparison& comparison, const Contrast& contrast);

/// "B has sort, and A does not".
std::string describe(const Comparison& comparison, const Uncompared& row);

Tone tone_of(Change change);
Tone tone_of(Obstacle obstacle);

/// Sorts the contrasts as worse, better, undecided and same, and within each group the largest change first.
std::vector<const Contrast*> gravest_first(const Comparison& comparison);

/// "1 failed, 2 worse, 14 same, 1 added".
std::string tally_of(const Comparison& comparison);

/// How the intervals were made.
std::string method_of(const Comparison& comparison);

/// "round 3, B: foreign-process: ...", or the same by the record's name.
std::vector<std::string> left_out_lines(const Comparison& comparison);

Table contrast_table(const Comparison& comparison);
Table side_table(const Comparison& comparison);

/// A value of the metric to four digits, with its unit.
std::string metric_text(const ComparedMetric& measure, double value);

}  // namespace gputare::comparing
