#include "commands/compare/analysis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "base/stats/statistics.hpp"
#include "base/text.hpp"
#include "commands/compare/figures.hpp"
#include "judge/metrics/meaning.hpp"
#include "judge/verdict/conclusion.hpp"
#include "record/model/metric.hpp"

namespace gputare::comparing {
namespace {

constexpr std::size_t fewest_runs_to_tell_a_cold_start = 5;
constexpr double spreads_of_a_cold_start = 5;

/// Why none of a run's metrics can be used. The text is empty if some can.
std::string flaw_of(const Summary& run, const CompareOptions& options) {
  if (!run.complete) return "the record is incomplete";
  if (const auto halt = halt_at(run); halt && !has_failed_by_its_cases(run)) return halt->error.what;
  const RunFigures figures{run};
  const auto chosen = names_to_compare(run, options.compared);
  if (figures.best_verdict_of(chosen) != Verdict::contaminated) return "";
  return figures.objection_to(chosen.empty() ? "" : chosen.front());
}

void leave_out_spoilt_rounds(Comparison& comparison) {
  std::map<int, std::set<std::size_t>> sound_sides;
  std::map<int, std::size_t> sizes;
  for (const ComparedRun& trial : comparison.trials) {
    if (trial.use == RunUse::warmup) continue;
    ++sizes[*trial.round];
    if (trial.use == RunUse::counted) sound_sides[*trial.round].insert(trial.side);
  }
  const std::size_t all = comparison.sides.size();
  for (ComparedRun& trial : comparison.trials)
    if (trial.use == RunUse::counted &&
        (sizes[*trial.round] != all || sound_sides[*trial.round].size() != all))
      trial.use = RunUse::left_out;
}

void list_counted(Comparison& comparison) {
  for (Side& side : comparison.sides) side.counted.clear();
  for (std::size_t at = 0; at < comparison.trials.size(); ++at) {
    const ComparedRun& trial = comparison.trials[at];
    comparison.simulated = comparison.simulated || trial.summary.simulated;
    if (trial.use == RunUse::counted) comparison.sides[trial.side].counted.push_back(at);
  }
}

/// Leaves out each run in which no metric has counted after all.
void leave_out_unused_runs(Comparison& comparison) {
  std::set<std::size_t> used;
  for (const ComparedMetric& measure : comparison.measures)
    for (const auto& trials : measure.trials) used.insert(trials.begin(), trials.end());
  for (std::size_t at = 0; at < comparison.trials.size(); ++at) {
    ComparedRun& trial = comparison.trials[at];
    if (trial.use != RunUse::counted || trial.left_out.empty() || used.contains(at)) continue;
    trial.use = RunUse::left_out;
    for (const auto& [name, reason] : std::exchange(trial.left_out, {}))
      if (trial.reason.empty()) trial.reason = reason;
  }
  list_counted(comparison);
}

/// For each run, the share of a whole run's time that it took. The machine drifts less during a partial run.
std::vector<double> lengths_of_runs(const Comparison& comparison) {
  std::vector<Mean> whole(comparison.sides.size());
  for (const ComparedRun& trial : comparison.trials)
    if (trial.use == RunUse::counted && !trial.is_partial && trial.summary.command_duration > 0s)
      whole[trial.side].add(trial.summary.command_duration->count(), 1);
  std::vector<double> lengths;
  lengths.reserve(comparison.trials.size());
  for (const ComparedRun& trial : comparison.trials) {
    const auto usual = whole[trial.side].value();
    const auto& own = trial.summary.command_duration;
    lengths.push_back(trial.is_partial && usual && own ? own->count() / *usual : 1);
  }
  return lengths;
}

RatioEstimate estimate_of(const Comparison& comparison, const ComparedMetric& measure, std::size_t side,
                          std::span<const double> lengths) {
  const auto& first = measure.values.front();
  if (!comparison.is_paired()) return unpaired_ratio(first, measure.values[side]);
  std::vector<Pair> pairs;
  pairs.reserve(first.size());
  for (std::size_t run = 0; run < first.size(); ++run) {
    const std::size_t a = measure.trials.front()[run];
    const std::size_t b = measure.trials[side][run];
    const double places = static_cast<double>(b) - static_cast<double>(a);
    pairs.push_back({first[run], measure.values[side][run], places * (lengths[a] + lengths[b]) / 2});
  }
  return paired_ratio(pairs);
}

// All runs are converted to the unit of side A. The runs that do not count are drawn too, but must not decide
// the unit of those that do.
void align_runs(Comparison& comparison) {
  std::vector<std::vector<Metric>*> runs;
  for (const Side& side : comparison.sides)
    for (const std::size_t trial : side.counted) runs.push_back(&comparison.trials[trial].summary.metrics);
  const std::size_t counted = runs.size();
  for (ComparedRun& trial : comparison.trials)
    if (trial.use != RunUse::counted) runs.push_back(&trial.summary.metrics);
  align_metrics(runs, counted);
}

// Failed requests are quick, so they can only flatter a side. A side that is worse in spite of them is really
// worse.
bool is_of_unequal_work(const ComparedMetric& measure, std::size_t side, Change change) {
  return measure.unfinished_sides.contains(0) ||
         (measure.unfinished_sides.contains(side) && change != Change::worse);
}

/// Gives each metric a row for each later side, unless neither that side nor A has it. The contrasts are
/// still without their estimates.
void list_rows(Comparison& comparison) {
  for (std::size_t at = 0; at < comparison.measures.size(); ++at) {
    const ComparedMetric& measure = comparison.measures[at];
    const bool first_has_it = measure.sides.contains(0);
    for (std::size_t side = 1; side < comparison.sides.size(); ++side) {
      if (measure.failures.contains(0) || measure.failures.contains(side)) {
        comparison.uncompared.push_back({at, side, Obstacle::failed});
      } else if (first_has_it != measure.sides.contains(side)) {
        comparison.uncompared.push_back({at, side, first_has_it ? Obstacle::removed : Obstacle::added});
      } else if (!measure.values.front().empty() && !measure.values[side].empty()) {
        comparison.contrasts.push_back({at, side});
      } else if (first_has_it) {
        comparison.uncompared.push_back({at, side, Obstacle::undecided});
      }
    }
  }
  std::ranges::sort(comparison.uncompared, {},
                    [](const Uncompared& row) { return std::tuple{row.obstacle, row.measure, row.side}; });
}

void estimate_contrasts(Comparison& comparison) {
  const double confidence = confidence_of_each(comparison.confidence.value, comparison.contrasts.size());
  comparison.confidence_of_each = {confidence};
  const auto lengths = lengths_of_runs(comparison);
  for (Contrast& contrast : comparison.contrasts) {
    const ComparedMetric& measure = comparison.measures[contrast.measure];
    const Criterion criterion{confidence, comparison.threshold.value, measure.better == Better::higher};
    contrast.estimate = estimate_of(comparison, measure, contrast.side, lengths);
    contrast.interval = interval_of(contrast.estimate, confidence);
    const Change change = decide(contrast.estimate, criterion);
    contrast.is_of_unequal_work = is_of_unequal_work(measure, contrast.side, change);
    if (contrast.is_of_unequal_work) continue;
    contrast.change = change;
    if (change == Change::undecided)
      contrast.runs_to_decide = runs_to_decide(contrast.estimate, criterion, most_runs);
  }
}

void note_unmatched_names(Comparison& comparison) {
  const auto has = [&](Obstacle obstacle) {
    return std::ranges::count(comparison.uncompared, obstacle, &Uncompared::obstacle) > 0;
  };
  if (has(Obstacle::added) && has(Obstacle::removed))
    comparison.notes.push_back(
        {comparison.contrasts.empty() ? "no metric was compared" : "some cases were removed and others added",
         "if one is another's new name, pair them with --rename OLD=NEW"});
}

void note_doubtful_energy(Comparison& comparison) {
  for (const ComparedMetric& measure : comparison.measures) {
    if (measure.name != gpu_energy) continue;
    for (const auto& trials : measure.trials)
      for (const std::size_t trial : trials)
        if (const auto& remark = comparison.trials[trial].summary.energy.remark)
          return comparison.notes.push_back(
              {fmt::format("on the energy of {}: {}", side_name(comparison.trials[trial].side), *remark)});
  }
}

void note_hidden_processes(Comparison& comparison) {
  for (const ComparedRun& trial : comparison.trials)
    if (const auto note = note_on_hidden_processes(trial.summary); note && trial.use == RunUse::counted)
      return comparison.notes.push_back(*note);
}

bool starts_cold(std::span<const double> values, Ratio threshold) {
  if (values.size() < fewest_runs_to_tell_a_cold_start) return false;
  const Typical rest = typical_of(values.subspan(1));
  return std::abs(std::log(values.front() / rest.value)) >
         std::max(threshold.value, spreads_of_a_cold_start * rest.spread.value_or(0));
}

void note_cold_start(Comparison& comparison) {
  if (!comparison.is_paired() || comparison.trials.front().use != RunUse::counted) return;
  for (const Contrast& contrast : comparison.contrasts)
    for (const std::size_t side : {std::size_t{0}, contrast.side})
      if (contrast.change == Change::undecided && !contrast.is_of_unequal_work &&
          starts_cold(comparison.measures[contrast.measure].values[side], comparison.threshold)) {
        comparison.notes.push_back(
            {fmt::format("the first run of {} stands far from its others", side_name(side)),
             "if it fills a cache or compiles kernels, add --warmup 1"});
        return;
      }
}

bool every_side_counts(const Comparison& comparison) {
  return std::ranges::none_of(comparison.sides, [](const Side& side) { return side.counted.empty(); });
}

/// Makes the rows of a comparison whose runs are marked as usable or not.
void compare_metrics(Comparison& comparison, const CompareOptions& options) {
  comparison.confidence = comparison.confidence_of_each = options.confidence;
  comparison.threshold = options.threshold;
  list_counted(comparison);
  if (!every_side_counts(comparison)) return;
  const auto gathered = rename_metrics(comparison, options.renames).and_then([&] {
    align_runs(comparison);
    return gather_measures(comparison, options);
  });
  if (!gathered && !comparison.failure) comparison.failure = Halt{.error = gathered.error()};
  leave_out_unused_runs(comparison);
  if (!every_side_counts(comparison)) return;
  compare_conditions(comparison);
  list_rows(comparison);
  estimate_contrasts(comparison);
  note_unmatched_names(comparison);
  note_doubtful_energy(comparison);
  note_hidden_processes(comparison);
  note_cold_start(comparison);
}

/// The gravest finding against a run or one of its phases. The text is empty if all are clean.
std::string gravest_objection(const Summary& run) {
  const auto phase = std::ranges::max_element(run.phases, {}, &Phase::verdict);
  if (phase != run.phases.end() && phase->verdict > run.verdict) return gravest_finding(phase->findings);
  return run.verdict == Verdict::clean ? "" : gravest_finding(run.findings);
}

ComparedRun trial_of(const ExperimentRun& run, const CompareOptions& options) {
  ComparedRun trial{static_cast<std::size_t>(run.place.command),
                    run.place.round,
                    RunUse::warmup,
                    "",
                    run.summary,
                    run.place.only_some_cases};
  if (run.place.warmup) return trial;
  trial.reason = flaw_of(run.summary, options);
  if (run.dropped && trial.reason.empty()) trial.reason = gravest_objection(run.summary);
  trial.use = run.dropped || !trial.reason.empty() ? RunUse::left_out : RunUse::counted;
  return trial;
}

void add_stored_side(Comparison& comparison, StoredSide stored, const CompareOptions& options) {
  const std::size_t side = comparison.sides.size();
  std::set<std::string> commands;
  for (Summary& run : stored.runs) {
    commands.insert(command_text(run.command));
    std::string flaw = flaw_of(run, options);
    const RunUse use = flaw.empty() ? RunUse::counted : RunUse::left_out;
    comparison.trials.push_back({side, std::nullopt, use, std::move(flaw), std::move(run), true});
  }
  const auto others = commands.size() > 1 ? fmt::format(" (and {} other)", commands.size() - 1) : "";
  comparison.sides.push_back({.name = side_name(side),
                              .command = *commands.begin() + others,
                              .conditions = {.drivers = std::move(stored.drivers)}});
}

}  // namespace

std::string side_name(std::size_t side) {
  constexpr std::size_t letters = 26;
  std::string name;
  for (std::size_t left = side + 1; left > 0; left = (left - 1) / letters)
    name.insert(name.begin(), static_cast<char>('A' + (left - 1) % letters));
  return name;
}

Comparison compare_rounds(const Experiment& experiment, const CompareOptions& options) {
  if (experiment.plan.commands.size() < 2)
    return comparison_of_failure({"the experiment has fewer than two commands"});
  Comparison comparison{.folder = experiment.folder,
                        .seed = options.seed,
                        .verdict = Verdict::clean,
                        .failure = failure_of(experiment)};
  for (const auto& words : experiment.plan.commands)
    comparison.sides.push_back({side_name(comparison.sides.size()), command_text(words)});
  for (const ExperimentRun& run : experiment.runs) comparison.trials.push_back(trial_of(run, options));
  leave_out_spoilt_rounds(comparison);
  compare_metrics(comparison, options);
  check_rounds(comparison, experiment.end.has_value(), options.runs.value_or(default_runs));
  conclude(comparison, options);
  return comparison;
}

Comparison compare_stored(StoredSide first, StoredSide second, const CompareOptions& options) {
  Comparison comparison{.verdict = Verdict::clean};
  add_stored_side(comparison, std::move(first), options);
  add_stored_side(comparison, std::move(second), options);
  compare_metrics(comparison, options);
  for (std::size_t side = 0; side < comparison.sides.size(); ++side) check_stored_side(comparison, side);
  conclude(comparison, options);
  return comparison;
}

Comparison comparison_of_failure(const Error& error) { return {.failure = Halt{.error = error}}; }

}  // namespace gputare::comparing
