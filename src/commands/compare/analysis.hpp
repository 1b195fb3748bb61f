#pragma once

#include "commands/compare/command.hpp"
#include "commands/compare/comparison.hpp"

namespace gputare::comparing {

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

}  // namespace gputare::comparing
