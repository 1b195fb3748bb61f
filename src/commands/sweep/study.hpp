#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "commands/experiment/experiment.hpp"
#include "commands/sweep/command.hpp"
#include "commands/sweep/point.hpp"
#include "commands/sweep/scaling.hpp"
#include "commands/sweep/search.hpp"

namespace gputare::sweep {

/// One of the benchmark's own figures, over the whole sweep.
struct StudiedMetric {
  std::string name;
  std::string unit;
  Better better = Better::lower;
  /// Of one over it, if higher is better.
  std::optional<Scaling> scaling;
  /// If higher is better: the point with the most of it for a watt.
  std::optional<std::size_t> best_per_watt;
};

struct LeastEnergy {
  std::size_t point = 0;
  /// It is the lowest or the highest setting, so the true least may lie beyond.
  bool at_edge = false;
  /// The points that its runs do not tell it apart from.
  std::vector<std::size_t> ties;
};

/// All that a sweep shows: a pure function of its folder.
struct Study {
  Axis axis = Axis::clock;
  std::vector<std::string> command;
  std::string folder;
  Ratio confidence = percent(95);
  int planned_runs = 0;
  bool simulated = false;
  /// Of the first run that counts.
  std::vector<GpuSummary> gpus;

  std::vector<Point> points;
  std::vector<StudiedMetric> metrics;
  std::optional<Scaling> time_scaling;
  /// The fits take some runs' locks for their clocks, which are not known.
  bool assumes_locks = false;
  std::optional<LeastEnergy> least_energy;
  /// Set under --clocks auto.
  std::optional<Search> search;
  /// The point below the lowest that sagged, or the search's answer.
  std::optional<std::size_t> highest_held;

  /// Nothing if no run came as far as one.
  std::optional<Verdict> verdict;
  /// Why it is not clean.
  std::vector<Error> objections;
  std::optional<Halt> failure;
  int exit_code = exit_code::error;
};

/// Nothing unless two points or more have an energy.
std::optional<LeastEnergy> find_least_energy(const std::vector<Point>& points);

/// Where a search stands, or would stand, after the experiment's runs.
Search search_in(const Experiment& experiment, int confirmations);

/// `options` give the confidence and --fail-on.
Study study_of(const Experiment& experiment, const ExperimentOptions& options);

/// Of a sweep that could not begin.
Study study_of_failure(const Error& error);

}  // namespace gputare::sweep
