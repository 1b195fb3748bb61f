#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/units.hpp"
#include "commands/experiment/experiment.hpp"
#include "commands/sweep/command.hpp"
#include "commands/sweep/point.hpp"

namespace gputare::sweep {

/// A time, or one over a rate, and the clock that was really held.
struct Cost {
  Megahertz clock;
  double cost;
};

/// cost = fixed + scaled × at / clock
struct Scaling {
  /// The highest clock that was held.
  Megahertz at{0};
  double fixed = 0;
  double scaled = 0;
  /// The share of `scaled` in the whole cost at that clock: 1% more clock takes this many percent off.
  double share = 0;
  double share_low = 0;
  double share_high = 0;

  [[nodiscard]] double cost_at(Megahertz clock) const { return fixed + scaled * (at / clock); }
};

/// Fits by least squares, for noise that grows with the cost. Gives nothing with fewer than three runs, with
/// clocks that lie within 5% of each other, or with a cost that is not positive.
std::optional<Scaling> fit_scaling(std::span<const Cost> runs, Ratio confidence);

/// Where the search for the highest clock that holds stands. It is a function of the trials so far, so a
/// stored search gives its answer again.
struct Search {
  enum class State {
    going_on,
    found,
    none_holds,
    unverified,  // the command did not keep a GPU busy for long enough to tell
  };

  State state = State::going_on;
  /// The answer, or the clock to try next. It is empty at the start, which is at the highest clock.
  std::optional<Megahertz> clock;
};

/// Takes the search one step further. `step` is the widest gap between two of the GPUs' clocks. A clock is
/// the answer once it has held in `confirmations` runs, and neither it nor a lower clock has failed in any.
Search search_after(std::span<const PointRun> trials, Megahertz step, int confirmations);

/// One of the benchmark's own metrics, over the whole sweep.
struct StudiedMetric {
  std::string name;
  std::string unit;
  Better better = Better::lower;
  /// How the metric scales with the clock, or how its reciprocal does if higher is better.
  std::optional<Scaling> scaling;
  /// If higher is better, the point that gives the most of the metric for a watt. For joules_per_token it is
  /// the point with the least, which is the most tokens for a joule.
  std::optional<std::size_t> best_per_watt;
};

struct LeastEnergy {
  std::size_t point = 0;
  /// Whether the point is the lowest or the highest setting, so that the true minimum may lie beyond it.
  bool at_edge = false;
  /// The points whose energy cannot be told apart from this one's.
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
  /// The GPUs of the first run that counts.
  std::vector<GpuSummary> gpus;

  std::vector<SweepPoint> points;
  std::vector<StudiedMetric> metrics;
  std::optional<Scaling> time_scaling;
  /// Set if some runs' clocks are not known, so that the fits use their locks instead.
  bool assumes_locks = false;
  std::optional<LeastEnergy> least_energy;
  /// Set under --clocks auto.
  std::optional<Search> search;
  /// The point below the lowest that sagged, or the search's answer.
  std::optional<std::size_t> highest_held;

  /// This is empty if no run came as far as a verdict.
  std::optional<Verdict> verdict;
  /// Why the verdict is not clean.
  std::vector<Error> objections;
  std::optional<Halt> failure;
  int exit_code = exit_code::error;
};

/// Gives nothing unless two points or more have an energy.
std::optional<LeastEnergy> find_least_energy(const std::vector<SweepPoint>& points);

/// Where a search stands, or would stand, after the experiment's runs.
Search search_in(const Experiment& experiment, int confirmations);

/// Evaluates a sweep. `options` give the confidence and --fail-on.
Study study_of(const Experiment& experiment, const ExperimentOptions& options);

/// The study of a sweep that could not begin.
Study study_of_failure(const Error& error);

}  // namespace gputare::sweep
