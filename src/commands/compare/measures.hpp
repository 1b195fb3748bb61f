#pragma once

#include <span>

#include "commands/compare/comparison.hpp"
#include "judge/metrics/spec.hpp"

namespace gputare::comparing {

/// Refuses a run that lacks a metric, or has one of which no ratio can be taken. A time of zero passes beside
/// other metrics, and so does a metric of no completed request.
Result<> check_metrics(const Summary& run);

/// A run's value of the named metric, whether or not a ratio can be taken of it.
std::optional<double> metric_in(const Summary& run, std::string_view name);

/// Fills in `measures` with the first side's metrics that are `wanted` (all, if that is empty), or else with
/// wall time. Every side must have a counted run. A metric that has no usable value in some run is left out,
/// and named.
Result<> gather_measures(Comparison& comparison, std::span<const MetricSpec> wanted);

}  // namespace gputare::comparing
