#pragma once

#include <span>

#include "commands/compare/comparison.hpp"
#include "judge/metrics/spec.hpp"

namespace gputare::comparing {

/// Refuses a run that lacks a figure, or has one of which no ratio can be taken. A time of zero passes beside
/// other figures, and so does a figure of no completed request.
Result<> check_figures(const Summary& run);

/// A run's value of a measure, whether or not a ratio can be taken of it.
std::optional<double> figure_in(const Summary& run, std::string_view name);

/// Fills in `measures`: the first side's metrics that are `wanted` (all, if that is empty), or else wall
/// time. Every side has a counted run. A metric that is no figure in some run is left out, and named.
Result<> gather_measures(Comparison& comparison, std::span<const MetricSpec> wanted);

}  // namespace gputare::comparing
