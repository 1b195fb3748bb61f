#pragma once

#include <string>

#include "commands/compare/comparison.hpp"
#include "output/exports/outputs.hpp"

namespace gputare::comparing {

/// The comparison for a terminal: the answer, and then what it rests on. It leaves out `failure`, which goes
/// to standard error.
std::string render_comparison(const Comparison& comparison, const Style& style);

std::string comparison_json(const Comparison& comparison);

/// The counted runs' times, as hyperfine's --export-json has them.
std::string hyperfine_json(const Comparison& comparison);

/// What goes into a comparison's files. The result refers to `comparison`.
output::Contents export_contents(const Comparison& comparison);

}  // namespace gputare::comparing
