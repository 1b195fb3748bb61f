#pragma once

// How the runs of a comparison are made or read, and how they become a `Comparison`.

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "commands/compare/command.hpp"
#include "commands/compare/comparison.hpp"
#include "session/config/layers.hpp"

namespace gputare::comparing {

/// Runs each of these lines of shell once a round, and compares them.
Comparison compare_commands(const std::vector<std::string>& lines, CompareOptions options);

/// Compares the runs of --records with those of --against. Each flag names records, or folders of them.
Comparison compare_records(const CompareOptions& options, const Flags& flags);

/// Compares the commands of a series, each metric by the rounds in which it is undisturbed.
Comparison compare_rounds(const Experiment& experiment, const CompareOptions& options);

/// The sides of one round, in the order in which they run.
using Order = std::vector<int>;

/// A round that makes up for dropped metrics.
struct Repeat {
  Order order;
  /// For each side, the metrics that lack runs, as that side's benchmark calls them.
  std::vector<std::vector<std::string>> lacking;
  /// Whether all of those are cases, so that no other case need be run.
  bool is_of_cases = true;
};

/// Gives nothing if every compared metric has as many rounds as are `planned`. With `mends_doubt`, only its
/// clean rounds count towards that.
std::optional<Repeat> next_repeat(const Comparison& comparison, std::span<const Order> planned,
                                  bool mends_doubt);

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

/// A run's value of the named metric, whether or not a ratio can be taken of it.
std::optional<double> metric_in(const Summary& run, std::string_view name);

/// Gives the renamed metrics and their phases the new names, in the runs of each side that has the old ones.
Result<> rename_metrics(Comparison& comparison, std::span<const std::string> renames);

/// Fills in `measures` with the chosen metrics of all sides, and decides which runs count for each. Every
/// side must have a counted run. A metric that is zero in every run is left out, and named.
Result<> gather_measures(Comparison& comparison, const CompareOptions& options);

/// The first sign that a run left work undone, other than a failed case or a metric that does not count.
std::optional<Error> unfinished_work_in(const ComparedRun& trial);

/// Fills in each side's conditions, except its drivers, and how they differ from the first side's.
void compare_conditions(Comparison& comparison);

/// These set the verdict if too few runs count: of one stored side, or of an experiment's rounds.
void check_stored_side(Comparison& comparison, std::size_t side);
void check_rounds(Comparison& comparison, bool has_ended, int wanted);

/// Finishes a comparison whose rows are made, and whose `verdict` says whether its runs are enough.
void conclude(Comparison& comparison, const CompareOptions& options);

/// "a or b".
std::string either_of(const std::set<std::string>& texts);

}  // namespace gputare::comparing
