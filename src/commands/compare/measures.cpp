#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "commands/compare/analysis.hpp"
#include "commands/compare/figures.hpp"
#include "judge/metrics/meaning.hpp"
#include "judge/verdict/conclusion.hpp"

namespace gputare::comparing {
namespace {

// --higher-is-better is easily left off an older run, and that must not turn the answer round.
Result<> take_direction(ComparedMetric& measure, const Metric& metric) {
  if (metric.grounds == measure.grounds && metric.better != measure.better)
    return fail(fmt::format("the runs disagree on whether more of the metric {} is better", measure.name),
                "say which, with --higher-is-better or --lower-is-better");
  if (metric.grounds > measure.grounds) {
    measure.better = metric.better;
    measure.grounds = metric.grounds;
  }
  return {};
}

std::string cause_of_failure(const Metric& metric) {
  if (metric.value) return fmt::format("it is {}, and a ratio needs figures above zero", *metric.value);
  return metric.error ? metric.error->what : "some of its runs lack it";
}

// A suite that crashes leaves its last case as failed, and the cases after it have not been removed.
bool may_have_crashed(const Summary& run) {
  return run.outcome == Outcome::command_failed && !run.metrics.empty() && is_failed_case(run.metrics.back());
}

/// What the undisturbed runs have in place of a metric's value.
struct Gaps {
  /// Why the metric has no value, in the first run in which it is void.
  std::optional<Error> of_void;
  /// The same, for the first run in which it has failed.
  std::optional<Error> of_failure;
  bool is_always_zero = true;
  bool has_other_zeros_than_times = false;
};

/// Decides, metric by metric, which runs count.
class Gatherer {
 public:
  Gatherer(Comparison& comparison, const CompareOptions& options)
      : comparison_(comparison), options_(options), names_of_side_(comparison.sides.size()) {
    figures_.reserve(comparison.trials.size());
    for (const ComparedRun& trial : comparison.trials) figures_.emplace_back(trial.summary);
  }

  Result<> gather() {
    mark_partial_runs();
    for (const ComparedRun& trial : comparison_.trials)
      if (trial.use == RunUse::counted && !trial.is_partial)
        if (auto sound = check_named_metrics(trial.summary, {}, options_.compared); !sound) return sound;
    list_names();
    if (auto present = check_wanted_names(); !present) return present;
    for (const std::string& name : names_)
      if (auto added = add(name); !added) return added;
    // A side that has nothing but a failure has lost its results, and has not had its cases removed.
    const auto is_shared = [&](const std::string& name) {
      return std::ranges::count_if(names_of_side_, [&](const auto& names) { return names.contains(name); }) >
             1;
    };
    if (comparison_.failed_case && std::ranges::none_of(names_, is_shared))
      return fail(*comparison_.failed_case);
    return note_zeros();
  }

 private:
  [[nodiscard]] const Summary& first_run_of(std::size_t side) const {
    return comparison_.trials[comparison_.sides[side].counted.front()].summary;
  }

  /// A's names come first, and each side's are in the order of its benchmark.
  void list_names() {
    std::set<std::string> known;
    for (std::size_t side = 0; side < comparison_.sides.size(); ++side)
      for (std::size_t trial = 0; trial < comparison_.trials.size(); ++trial) {
        if (comparison_.trials[trial].side != side) continue;
        for (const std::string& name : names_shown_by(trial)) {
          names_of_side_[side].insert(name);
          if (known.insert(name).second) names_.push_back(name);
        }
      }
    // Where A has no metric, its wall time is compared, whatever metrics a later side has.
    if (names_of_side_.front().contains(std::string{wall_time}))
      for (auto& names : names_of_side_) names.emplace(wall_time);
  }

  // A run that does not count may have lost its result file, so it shows only the metrics that it has values
  // of.
  [[nodiscard]] std::vector<std::string> names_shown_by(std::size_t trial) const {
    const ComparedRun& run = comparison_.trials[trial];
    const bool counts = run.use == RunUse::counted;
    if (!counts && (run.summary.metrics.empty() || run.summary.outcome != Outcome::judged)) return {};
    auto names = names_to_compare(run.summary, options_.compared);
    std::erase_if(names, [&](const std::string& name) {
      return !figures_[trial].find(name)->value &&
             (!counts || figures_[trial].verdict_of(name) == Verdict::contaminated);
    });
    return names;
  }

  /// The compared metrics that were named when A's runs were made.
  [[nodiscard]] std::set<std::string> named_in_first_side() const {
    std::set<std::string> named;
    for (const std::size_t trial : comparison_.sides.front().counted)
      for (const Metric& metric : comparison_.trials[trial].summary.metrics)
        if (metric.is_named.value_or(false) && names_of_side_.front().contains(metric.name))
          named.insert(metric.name);
    return named;
  }

  [[nodiscard]] Result<> check_wanted_names() const {
    const auto named = named_in_first_side();
    for (std::size_t side = 0; side < comparison_.sides.size(); ++side) {
      const Summary& run = first_run_of(side);
      // A side with no metric at all has no result file from which cases could have been removed.
      auto wanted = options_.compared;
      if (wanted.empty() && run.metrics.empty() && !names_.empty()) wanted.push_back(names_.front());
      wanted.insert(wanted.end(), named.begin(), named.end());
      for (const std::string& group : wanted) {
        if (std::ranges::any_of(names_of_side_[side],
                                [&](const auto& name) { return is_under(group, name); }))
          continue;
        if (group.empty()) return fail(run.record + " has no metrics", "give every run the same --metric");
        return fail(usable_value({.name = group}, run).error());
      }
    }
    return {};
  }

  // A stored run does not say whether --suite repeated only some cases in it, but its metrics show that.
  void mark_partial_runs() {
    std::vector<std::set<std::string_view>> of_side(comparison_.sides.size());
    for (const ComparedRun& trial : comparison_.trials)
      for (const Metric& metric : trial.summary.metrics)
        if (metric.value) of_side[trial.side].insert(metric.name);
    for (std::size_t at = 0; at < comparison_.trials.size(); ++at) {
      ComparedRun& trial = comparison_.trials[at];
      trial.is_partial = trial.may_be_partial && figures_[at].has_any_case() &&
                         std::ranges::any_of(of_side[trial.side], [&](std::string_view name) {
                           return figures_[at].find(name) == nullptr;
                         });
    }
  }

  /// Lists the side's runs in which the metric was measured undisturbed.
  void list_undisturbed(ComparedMetric& measure, std::size_t side) {
    for (const std::size_t at : comparison_.sides[side].counted) {
      ComparedRun& trial = comparison_.trials[at];
      const RunFigures& figures = figures_[at];
      const bool is_a_case = figures.has_case(measure.name);
      if (trial.is_partial && !is_a_case) {
        if (figures.find(measure.name) != nullptr) trial.left_out.emplace(measure.name, "");
        continue;
      }
      measure.is_a_case = measure.is_a_case && is_a_case;
      if (figures.verdict_of(measure.name) == Verdict::contaminated) {
        trial.left_out.emplace(measure.name, figures.objection_to(measure.name));
      } else {
        measure.trials[side].push_back(at);
      }
    }
  }

  void look_for_gaps(ComparedMetric& measure, std::size_t side, Gaps& gaps) const {
    const Metric missing{.name = measure.name};
    for (const std::size_t trial : measure.trials[side]) {
      const Metric* const found = figures_[trial].find(measure.name);
      const Metric& metric = found != nullptr ? *found : missing;
      if (measure.unit.empty()) measure.unit = metric.unit;
      gaps.is_always_zero = gaps.is_always_zero && (was_a_time_of_zero(metric) || metric.value == 0);
      gaps.has_other_zeros_than_times = gaps.has_other_zeros_than_times || metric.value == 0;
      const auto value = usable_value(metric, comparison_.trials[trial].summary);
      if (value) continue;
      auto& gap = is_void(metric) ? gaps.of_void : gaps.of_failure;
      if (!gap) gap = value.error();
      if (!is_void(metric)) measure.failures.try_emplace(side, cause_of_failure(metric));
    }
  }

  [[nodiscard]] bool is_doubtful(std::size_t trial, const ComparedMetric& measure) const {
    return figures_[trial].verdict_of(measure.name) == Verdict::inconclusive;
  }

  /// Keeps the rounds in which every side has the metric undisturbed. The inconclusive ones among them are
  /// dropped too, if the clean ones are enough.
  void keep_whole_rounds(ComparedMetric& measure) {
    std::map<int, std::size_t> sides_in;
    for (const std::size_t side : measure.sides)
      for (const std::size_t trial : measure.trials[side]) {
        const int round = comparison_.trials[trial].round.value_or(0);
        ++sides_in[round];
        if (is_doubtful(trial, measure)) measure.doubtful_rounds.insert(round);
      }
    std::erase_if(sides_in, [&](const auto& round) { return round.second != measure.sides.size(); });
    const auto is_clean = [&](const auto& round) { return !measure.doubtful_rounds.contains(round.first); };
    if (std::ranges::count_if(sides_in, is_clean) >= options_.runs.value_or(default_runs))
      std::erase_if(sides_in, std::not_fn(is_clean));
    for (const std::size_t side : measure.sides)
      std::erase_if(measure.trials[side], [&](std::size_t at) {
        ComparedRun& trial = comparison_.trials[at];
        if (sides_in.contains(trial.round.value_or(0))) return false;
        trial.left_out.emplace(measure.name,
                               is_doubtful(at, measure) ? figures_[at].objection_to(measure.name) : "");
        return true;
      });
  }

  Result<> take_values(ComparedMetric& measure) {
    bool is_first = true;
    for (const std::size_t side : measure.sides)
      for (const std::size_t at : measure.trials[side]) {
        ComparedRun& trial = comparison_.trials[at];
        const Metric& metric = *figures_[at].find(measure.name);
        if (std::exchange(is_first, false)) {
          measure.better = metric.better;
          measure.grounds = metric.grounds;
        }
        if (auto agreed = take_direction(measure, metric); !agreed) return agreed;
        if (left_work_undone(metric) && !accepts_unfinished_work(trial.summary))
          measure.unfinished_sides.insert(side);
        if (measure.is_paired_up && !trial.doubt && is_doubtful(at, measure))
          trial.doubt = figures_[at].objection_to(measure.name);
        measure.values[side].push_back(metric.value.value_or(0));
      }
    return {};
  }

  Result<> add(const std::string& name) {
    const std::size_t sides = comparison_.sides.size();
    ComparedMetric measure{.name = name,
                           .trials = std::vector<std::vector<std::size_t>>(sides),
                           .values = std::vector<std::vector<double>>(sides)};
    Gaps gaps;
    for (std::size_t side = 0; side < sides; ++side) {
      if (!names_of_side_[side].contains(name)) {
        if (may_have_crashed(first_run_of(side)))
          measure.failures.emplace(side, "the command failed, and may have ended before it");
        continue;
      }
      list_undisturbed(measure, side);
      look_for_gaps(measure, side, gaps);
      if (!measure.failures.contains(side)) measure.sides.insert(side);
    }
    // A server that does not stream has no time between tokens, and its other metrics still count.
    if (const auto& gap = gaps.of_void ? gaps.of_void : gaps.of_failure; gap && gaps.is_always_zero) {
      (gaps.has_other_zeros_than_times ? zeros_ : zero_times_).push_back(name);
      if (!first_zero_) first_zero_ = gap;
      return {};
    }
    if (!comparison_.failed_case) comparison_.failed_case = gaps.of_failure;
    if (gaps.of_void && !comparison_.lost_metric) comparison_.lost_metric = gaps.of_void;
    if (gaps.of_void) return {};
    measure.is_paired_up = measure.sides.contains(0) && measure.sides.size() > 1;
    if (measure.is_paired_up && comparison_.is_paired()) keep_whole_rounds(measure);
    return take_values(measure).map([&] { comparison_.measures.push_back(std::move(measure)); });
  }

  Result<> note_zeros() {
    if (first_zero_ && zeros_.size() + zero_times_.size() == names_.size()) return fail(*first_zero_);
    if (!zero_times_.empty())
      comparison_.notes.push_back({"not compared, as a time of zero is no figure: " + list_of(zero_times_)});
    if (!zeros_.empty())
      comparison_.notes.push_back({"not compared, as they are zero in every run: " + list_of(zeros_)});
    return {};
  }

  Comparison& comparison_;
  const CompareOptions& options_;
  /// There is one for each of the comparison's trials.
  std::vector<RunFigures> figures_;
  std::vector<std::string> names_;
  std::vector<std::set<std::string>> names_of_side_;
  std::vector<std::string> zero_times_;
  std::vector<std::string> zeros_;
  std::optional<Error> first_zero_;
};

}  // namespace

Result<> gather_measures(Comparison& comparison, const CompareOptions& options) {
  auto gathered = Gatherer{comparison, options}.gather();
  if (!gathered) comparison.measures.clear();
  return gathered;
}

std::optional<double> metric_in(const Summary& run, std::string_view name) {
  const RunFigures figures{run};
  const Metric* const metric = figures.find(name);
  return metric != nullptr ? metric->value : std::nullopt;
}

}  // namespace gputare::comparing
