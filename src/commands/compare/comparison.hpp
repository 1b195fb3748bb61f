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

enum class RunUse { counted, warmup, left_out };

constexpr auto names(RunUse /*tag*/) {
  return std::to_array<Named<RunUse>>(
      {{RunUse::counted, "counted"}, {RunUse::warmup, "warmup"}, {RunUse::left_out, "left-out"}});
}

struct ComparedRun {
  std::size_t side = 0;
  /// Stored runs that were made separately have no round.
  std::optional<int> round;
  RunUse use = RunUse::counted;
  /// Why the run is left out. It is empty for a run that only shared a round with the disturbed one.
  std::string reason;
  Summary summary;
};

/// The conditions under which a side's counted runs were made.
struct SideConditions {
  /// Such as "2 x NVIDIA H100".
  std::set<std::string> models;
  std::set<std::string> uuids;
  /// The drivers are known only for stored runs. A series has one driver.
  std::set<std::string> drivers;
  std::set<std::string> settings;
  /// The clock of each run that kept a GPU busy.
  std::vector<double> clocks;
  std::optional<Celsius> temperature;
  std::optional<Watts> power;
  std::optional<Joules> energy;
  /// Whether most of the runs were held at the power limit.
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
  /// Indexes into `Comparison::trials`. In a paired comparison, the runs at the same position of each side
  /// belong to one round.
  std::vector<std::size_t> counted;
  SideConditions conditions;
  std::vector<Difference> differences;
  /// This side's clock divided by the first side's, if they differ.
  std::optional<double> clock_ratio;
};

struct ComparedMetric {
  std::string name;
  std::string unit;
  Better better = Better::lower;
  /// For each side, the value of each counted run.
  std::vector<std::vector<double>> values;
  Grounds grounds = Grounds::none;
  /// The sides that left some of the measured work undone, unless the user accepts that.
  std::set<std::size_t> unfinished_sides;
};

/// One later side against the first, on one metric.
struct Contrast {
  std::size_t measure = 0;
  std::size_t side = 0;
  RatioEstimate estimate;
  std::optional<RatioInterval> interval;
  Change change = Change::undecided;
  /// How many runs would decide an undecided contrast. It is empty if no number up to `most_runs` would do.
  std::optional<int> runs_to_decide;
  /// Whether the contrast is undecided because a side left work undone, which no number of runs would mend.
  bool is_of_unequal_work = false;
};

struct Comparison {
  /// The experiment's folder. It is empty unless the runs were a series, and so are paired by round.
  Path folder;
  std::optional<int> seed;
  Ratio confidence{0};
  Ratio threshold{0};
  /// The confidence that each interval needs, so that all hold at once.
  Ratio confidence_of_each{0};

  std::vector<Side> sides;
  /// The runs, in the order in which they ran.
  std::vector<ComparedRun> trials;
  std::vector<ComparedMetric> measures;
  std::vector<Contrast> contrasts;
  std::vector<Error> notes;
  /// Why a metric that some runs have is not compared.
  std::optional<Error> lost_metric;

  bool simulated = false;
  /// Whether the answer can be trusted. It is empty if `failure` is set.
  std::optional<Verdict> verdict;
  /// Why the verdict is not clean.
  std::optional<Error> doubt;
  std::optional<Halt> failure;
  int exit_code = exit_code::error;

  [[nodiscard]] bool is_paired() const { return !folder.empty(); }
};

}  // namespace gputare::comparing
