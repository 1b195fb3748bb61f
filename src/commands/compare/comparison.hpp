#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/stats/ratio.hpp"
#include "commands/experiment/experiment.hpp"

namespace gputare::comparing {

constexpr std::string_view kind = "compare";
/// The metric's name where the runs have none of their own.
constexpr std::string_view wall_time = "duration_seconds";
constexpr int most_runs = 10'000;
constexpr int default_runs = 10;

enum class Use { counted, warmup, left_out };

constexpr auto names(Use /*tag*/) {
  return std::to_array<Named<Use>>(
      {{Use::counted, "counted"}, {Use::warmup, "warmup"}, {Use::left_out, "left-out"}});
}

struct ComparedRun {
  std::size_t side = 0;
  /// Nothing for stored runs that were made apart.
  std::optional<int> round;
  Use use = Use::counted;
  /// Why it is left out. It is empty for a run that only shared a round with the cause.
  std::string reason;
  Summary summary;
};

/// Over a side's counted runs.
struct Conditions {
  /// Such as "2 x NVIDIA H100".
  std::set<std::string> models;
  std::set<std::string> uuids;
  /// Known only for stored runs. A series has one driver.
  std::set<std::string> drivers;
  std::set<std::string> settings;
  /// Of each run that kept a GPU busy.
  std::vector<double> clocks;
  std::optional<Celsius> temperature;
  std::optional<Watts> power;
  std::optional<Joules> energy;
  /// Most of its runs were held at the power limit.
  bool power_capped = false;
  /// How many of its runs were not seen to use a GPU.
  std::size_t runs_without_gpu = 0;
  std::size_t runs_with_moved_clock = 0;
  /// The first sign that one of its runs left work undone.
  std::optional<Error> metric_warning;
};

/// A way in which a side's conditions were not the first side's.
struct Difference {
  /// "gpu", "driver", "settings", "clock", "temperature", "gpu-unused" or "metric-warning".
  std::string condition;
  /// "the clock was 3% lower".
  std::string message;
};

struct Side {
  /// "A", "B" ...
  std::string name;
  std::string command;
  /// Indexes of `Comparison::trials`. In a paired comparison, those at one place are of one round.
  std::vector<std::size_t> counted;
  Conditions conditions;
  std::vector<Difference> differences;
  /// Its clock over the first side's, where they differ.
  std::optional<double> clock_ratio;
};

struct Measure {
  std::string name;
  std::string unit;
  Better better = Better::lower;
  /// By side, one for each counted run.
  std::vector<std::vector<double>> metrics;
  Grounds grounds = Grounds::none;
  /// The sides that left some of its work undone, unless the user accepts that.
  std::set<std::size_t> unfinished_sides;
};

/// One later side against the first, on one measure.
struct Contrast {
  std::size_t measure = 0;
  std::size_t side = 0;
  RatioEstimate estimate;
  std::optional<RatioInterval> interval;
  Change change = Change::undecided;
  /// For an undecided one, unless no number up to `most_runs` would do.
  std::optional<int> runs_to_decide;
  /// It is undecided because a side left work undone, and no number of runs would mend that.
  bool is_of_unequal_work = false;
};

struct Comparison {
  /// Empty unless the runs were a series, and are paired by round.
  Path folder;
  std::optional<int> seed;
  Ratio confidence{0};
  Ratio threshold{0};
  /// What each interval has, so that all hold at once.
  Ratio confidence_of_each{0};

  std::vector<Side> sides;
  /// In the order in which they ran.
  std::vector<ComparedRun> trials;
  std::vector<Measure> measures;
  std::vector<Contrast> contrasts;
  std::vector<Error> notes;
  /// Why a metric that some runs have is not compared.
  std::optional<Error> lost_metric;

  bool simulated = false;
  /// Whether the answer can be trusted. Nothing with `failure`.
  std::optional<Verdict> verdict;
  /// Why the verdict is not clean.
  std::optional<Error> doubt;
  std::optional<Halt> failure;
  int exit_code = exit_code::error;

  [[nodiscard]] bool is_paired() const { return !folder.empty(); }
};

}  // namespace gputare::comparing
