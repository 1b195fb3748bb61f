#pragma once

// How the runs of a comparison are made or read, and how they become a `Comparison`.

#include <set>
#include <span>
#include <string>
#include <vector>

#include "commands/compare/command.hpp"
#include "commands/compare/comparison.hpp"
#include "judge/metrics/spec.hpp"
#include "session/config/layers.hpp"

namespace gputare::comparing {

/// Runs each of these lines of shell once a round, and compares them.
Comparison compare_commands(const std::vector<std::string>& lines, CompareOptions options);

/// Compares the runs of --records with those of --against. Each flag names records, or folders of them.
Comparison compare_records(const CompareOptions& options, const Flags& flags);

/// Compares the commands of a series, by the rounds that are whole and undisturbed.
Comparison compare_rounds(const Experiment& experiment, const CompareOptions& options);

/// One side of --records and --against.
struct StoredSide {
  std::vector<Summary> runs;
  std::set<std::string> drivers;
};

/// Compares stored runs that were made separately. Neither side may be empty.
Comparison compare_stored(StoredSide first, StoredSide second, const CompareOptions& options);

/// A comparison that could not begin.
Comparison comparison_of_failure(const Error& error);

/// "A" to "Z", then "AA".
std::string side_name(std::size_t side);

/// "foreign-process: pid 812 (python) used the GPU", of a run that is not clean.
std::string gravest_finding(const Summary& run);

/// Refuses a run that lacks a metric, or has one of which no ratio can be taken. A time of zero passes beside
/// other metrics, and so does a metric of no completed request.
Result<> check_metrics(const Summary& run);

/// A run's value of the named metric, whether or not a ratio can be taken of it.
std::optional<double> metric_in(const Summary& run, std::string_view name);

/// Fills in `measures` with the first side's metrics that are `wanted` (all, if that is empty), or else with
/// wall time. Every side must have a counted run. A metric that has no usable value in some run is left out,
/// and named.
Result<> gather_measures(Comparison& comparison, std::span<const MetricSpec> wanted);

/// Fills in each side's conditions, except its drivers, and how they differ from the first side's.
void compare_conditions(Comparison& comparison);

/// "a or b".
std::string either_of(const std::set<std::string>& texts);

}  // namespace gputare::comparing
