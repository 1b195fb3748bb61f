#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/stats/ratio.hpp"
#include "commands/experiment/experiment.hpp"

namespace gputare::comparing {

constexpr std::string_view kind = "compare";
/// The name under which an experiment's plan has each of `CompareOptions::compared`.
constexpr std::string_view compared_metric_option = "compared-metric";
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

  bool may_be_partial = false;
  /// Whether --suite ran only some of the cases. No figure of such a run as a whole is used.
  bool is_partial = false;
  /// The metrics of a counted run that do not count, each with the finding against it. That is empty where
  /// the cause lies in another run of the round, or the run is partial.
  std::map<std::string, std::string> left_out;
  /// Why a metric of this run that counts is inconclusive.
  std::optional<std::string> doubt;

  [[nodiscard]] bool counts_for(const std::string& metric) const {
    return use == RunUse::counted && !left_out.contains(metric);
  }
  /// Whether the run's time and energy can stand beside those of other runs.
  [[nodiscard]] bool is_whole_and_undisturbed() const {
    return !is_partial && summary.verdict != Verdict::contaminated && summary.outcome == Outcome::judged;
  }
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
  /// The runs in which some metric counts, as indexes into `Comparison::trials`.
  std::vector<std::size_t> counted;
  SideConditions conditions;
  std::vector<Difference> differences;
  /// This side's clock divided by the first side's, if they differ.
  std::optional<double> clock_ratio;
  /// What this side's benchmark calls the metrics that --rename has given another name.
  std::map<std::string, std::string> own_names;

  [[nodiscard]] const std::string& own_name_of(const std::string& metric) const {
    const auto found = own_names.find(metric);
    return found == own_names.end() ? metric : found->second;
  }
};

struct ComparedMetric {
  std::string name;
  std::string unit;
  Better better = Better::lower;
  /// For each side, the runs that count for this metric, and its value in each. In a paired comparison, the
  /// runs at the same position of each side belong to one round.
  std::vector<std::vector<std::size_t>> trials;
  std::vector<std::vector<double>> values;
  Grounds grounds = Grounds::none;
  /// The sides that left some of the measured work undone, unless the user accepts that.
  std::set<std::size_t> unfinished_sides;

  /// The sides that have the metric, except those on which it has failed.
  std::set<std::size_t> sides;
  /// The sides on which it has failed, each with the cause.
  std::map<std::size_t, std::string> failures;
  /// Whether A and a later side are among `sides`.
  bool is_paired_up = false;
  /// Whether every run has a phase for it.
  bool is_a_case = true;
  std::set<int> doubtful_rounds;
};

/// Why a later side has no ratio to the first, gravest first. An `undecided` metric was disturbed in every
/// round.
enum class Obstacle { failed, undecided, removed, added };

constexpr auto names(Obstacle /*tag*/) {
  return std::to_array<Named<Obstacle>>({{Obstacle::failed, "failed"},
                                         {Obstacle::undecided, "undecided"},
                                         {Obstacle::removed, "removed"},
                                         {Obstacle::added, "added"}});
}

/// A row of the answer that has no ratio.
struct Uncompared {
  std::size_t measure = 0;
  std::size_t side = 0;
  Obstacle obstacle = Obstacle::failed;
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
  /// The gravest obstacle comes first.
  std::vector<Uncompared> uncompared;
  std::vector<Error> notes;
  /// The error of the first metric that has a row `failed`.
  std::optional<Error> failed_case;
  /// Why a metric that some runs have is not compared.
  std::optional<Error> lost_metric;

  bool simulated = false;
  /// Whether the answer can be trusted. It is empty if `failure` is set.
  std::optional<Verdict> verdict;
  /// Why the verdict is not clean.
  std::optional<Error> doubt;
  std::optional<Halt> failure;
  /// Whether `failure` ended the runs early. A failed case does not.
  bool was_cut_short = false;
  int exit_code = exit_code::error;

  [[nodiscard]] bool has_rows() const { return !contrasts.empty() || !uncompared.empty(); }
  [[nodiscard]] bool is_paired() const { return !folder.empty(); }
};

}  // namespace gputare::comparing
