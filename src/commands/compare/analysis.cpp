#include "commands/compare/analysis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.hpp"
#include "judge/metrics/meaning.hpp"
#include "judge/verdict/conclusion.hpp"
#include "record/model/metric.hpp"

namespace gputare::comparing {
namespace {

constexpr std::size_t fewest_runs_to_tell_a_cold_start = 5;
constexpr double spreads_of_a_cold_start = 5;

/// Why a run's metrics cannot be used. The text is empty if they can.
std::string flaw_of(const Summary& run) {
  if (!run.complete) return "the record is incomplete";
  if (const auto halt = halt_at(run)) return halt->error.what;
  return run.verdict == Verdict::contaminated ? gravest_finding(run) : "";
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
  for (std::size_t at = 0; at < comparison.trials.size(); ++at) {
    const ComparedRun& trial = comparison.trials[at];
    comparison.simulated = comparison.simulated || trial.summary.simulated;
    if (trial.use == RunUse::counted) comparison.sides[trial.side].counted.push_back(at);
  }
}

RatioEstimate estimate_of(const Comparison& comparison, const ComparedMetric& measure, std::size_t side) {
  const auto& first = measure.values.front();
  if (!comparison.is_paired()) return unpaired_ratio(first, measure.values[side]);
  const auto place = [&](std::size_t of, std::size_t run) {
    return static_cast<int>(comparison.sides[of].counted[run]);
  };
  std::vector<Pair> pairs;
  pairs.reserve(first.size());
  for (std::size_t run = 0; run < first.size(); ++run)
    pairs.push_back({first[run], measure.values[side][run], place(side, run) - place(0, run)});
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

void add_contrasts(Comparison& comparison) {
  const double confidence = confidence_of_each(comparison.confidence.value,
                                               comparison.measures.size() * (comparison.sides.size() - 1));
  comparison.confidence_of_each = {confidence};
  for (std::size_t at = 0; at < comparison.measures.size(); ++at) {
    const ComparedMetric& measure = comparison.measures[at];
    const Criterion criterion{confidence, comparison.threshold.value, measure.better == Better::higher};
    for (std::size_t side = 1; side < comparison.sides.size(); ++side) {
      const RatioEstimate estimate = estimate_of(comparison, measure, side);
      const Change change = decide(estimate, criterion);
      Contrast contrast{at, side, estimate, interval_of(estimate, confidence)};
      contrast.is_of_unequal_work = is_of_unequal_work(measure, side, change);
      if (!contrast.is_of_unequal_work) contrast.change = change;
      if (!contrast.is_of_unequal_work && change == Change::undecided)
        contrast.runs_to_decide = runs_to_decide(estimate, criterion, most_runs);
      comparison.contrasts.push_back(contrast);
    }
  }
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

void doubt_inconclusive_runs(Comparison& comparison) {
  const auto is_doubtful = [](const ComparedRun& trial) {
    return trial.use == RunUse::counted && trial.summary.verdict == Verdict::inconclusive;
  };
  const auto first = std::ranges::find_if(comparison.trials, is_doubtful);
  if (comparison.verdict != Verdict::clean || first == comparison.trials.end()) return;
  comparison.verdict = Verdict::inconclusive;
  comparison.doubt = {
      fmt::format("a disturbance cannot be ruled out in {} of the runs that count: {}",
                  std::ranges::count_if(comparison.trials, is_doubtful), gravest_finding(first->summary)),
      fmt::format("see gputare report {}; --fail-on contaminated accepts such runs",
                  shell_words(std::array{first->summary.record}))};
}

bool has_regression(const Comparison& comparison) {
  return std::ranges::count(comparison.contrasts, Change::worse, &Contrast::change) > 0;
}

/// Makes a clean comparison inconclusive. Only the first doubt is reported.
void cast_doubt(Comparison& comparison, Error why) {
  if (comparison.verdict != Verdict::clean) return;
  comparison.verdict = Verdict::inconclusive;
  comparison.doubt = std::move(why);
}

void doubt_unfinished_work(Comparison& comparison) {
  for (const ComparedRun& trial : comparison.trials) {
    if (trial.use != RunUse::counted || accepts_unfinished_work(trial.summary)) continue;
    if (const auto sign = warning_in(trial.summary.metrics))
      return cast_doubt(
          comparison, {fmt::format("{} did less work than it should: {}", side_name(trial.side), sign->what),
                       "find out why; if it is meant to be so, --rule unfinished-work=note accepts it"});
  }
}

// A change that never reaches the GPU is quick, and must not pass for an improvement. A short command may use
// a GPU unseen, so this counts only where the first side was seen to use one every time.
void doubt_unused_gpu(Comparison& comparison) {
  if (comparison.sides.front().conditions.runs_without_gpu > 0) return;
  for (const Side& side : std::span{comparison.sides}.subspan(1))
    if (side.conditions.runs_without_gpu == side.counted.size())
      cast_doubt(
          comparison,
          {side.name +
               " may have done less work than it should: it was not seen to use a GPU, and A always was",
           "if that is as it is meant to be, --fail-on contaminated accepts it"});
}

/// Finishes a comparison whose counted runs are listed, and whose `verdict` says whether they are enough.
void conclude(Comparison& comparison, const CompareOptions& options) {
  comparison.confidence = comparison.confidence_of_each = options.confidence;
  comparison.threshold = options.threshold;
  if (std::ranges::none_of(comparison.sides, [](const Side& side) { return side.counted.empty(); })) {
    align_runs(comparison);
    compare_conditions(comparison);
    const auto gathered = gather_measures(comparison, options.metrics.specs);
    if (!gathered && !comparison.failure) comparison.failure = Halt{.error = gathered.error()};
    add_contrasts(comparison);
    note_cold_start(comparison);
  }
  doubt_unfinished_work(comparison);
  doubt_inconclusive_runs(comparison);
  if (!has_regression(comparison)) {
    if (comparison.lost_metric) cast_doubt(comparison, *comparison.lost_metric);
    if (!comparison.contrasts.empty()) doubt_unused_gpu(comparison);
  }
  if (comparison.failure) {
    comparison.verdict.reset();
    comparison.doubt.reset();
    comparison.exit_code = comparison.failure->exit_code;
    return;
  }
  comparison.exit_code =
      exit_code_of(comparison.verdict.value_or(Verdict::inconclusive), options.policy.fail_on);
  if (comparison.exit_code == exit_code::ok && has_regression(comparison))
    comparison.exit_code = exit_code::regression;
}

ComparedRun trial_of(const ExperimentRun& run) {
  ComparedRun trial{static_cast<std::size_t>(run.place.command), run.place.round, RunUse::warmup, "",
                    run.summary};
  if (run.place.warmup) return trial;
  trial.reason = flaw_of(run.summary);
  if (run.dropped && trial.reason.empty() && run.summary.verdict != Verdict::clean)
    trial.reason = gravest_finding(run.summary);
  trial.use = run.dropped || !trial.reason.empty() ? RunUse::left_out : RunUse::counted;
  return trial;
}

void add_stored_side(Comparison& comparison, StoredSide stored) {
  const std::size_t side = comparison.sides.size();
  std::set<std::string> commands;
  for (Summary& run : stored.runs) {
    commands.insert(command_text(run.command));
    std::string flaw = flaw_of(run);
    const RunUse use = flaw.empty() ? RunUse::counted : RunUse::left_out;
    comparison.trials.push_back({side, std::nullopt, use, std::move(flaw), std::move(run)});
  }
  const auto others = commands.size() > 1 ? fmt::format(" (and {} other)", commands.size() - 1) : "";
  comparison.sides.push_back({.name = side_name(side),
                              .command = *commands.begin() + others,
                              .conditions = {.drivers = std::move(stored.drivers)}});
}

// One run on a side gives no interval. The result is then only undecided, unless the side's other runs were
// left out as contaminated.
void check_stored_side(Comparison& comparison, std::size_t side) {
  const auto is_contaminated = [&](const ComparedRun& trial) {
    return trial.side == side && trial.summary.verdict == Verdict::contaminated;
  };
  const std::size_t counted = comparison.sides[side].counted.size();
  if (counted < 2 && std::ranges::any_of(comparison.trials, is_contaminated)) {
    comparison.verdict = Verdict::contaminated;
    comparison.doubt = {fmt::format("too few of {}'s runs were undisturbed", side_name(side)),
                        "make more, with gputare run --retries N"};
  } else if (counted == 0) {
    comparison.failure = Halt{.error = {fmt::format("none of {}'s runs can be used", side_name(side)),
                                        "give the records of runs whose command succeeded"}};
  }
}

}  // namespace

std::string side_name(std::size_t side) {
  constexpr std::size_t letters = 26;
  std::string name;
  for (std::size_t left = side + 1; left > 0; left = (left - 1) / letters)
    name.insert(name.begin(), static_cast<char>('A' + (left - 1) % letters));
  return name;
}

std::string gravest_finding(const Summary& run) {
  if (run.findings.empty()) return "";
  return fmt::format("{}: {}", name_of(run.findings.front().rule), run.findings.front().message);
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
  for (const ExperimentRun& run : experiment.runs) comparison.trials.push_back(trial_of(run));
  leave_out_spoilt_rounds(comparison);
  list_counted(comparison);

  const std::size_t counted = comparison.sides.front().counted.size();
  const int wanted = options.runs.value_or(default_runs);
  if (!experiment.end) {
    comparison.verdict = Verdict::inconclusive;
    comparison.doubt = {
        fmt::format("the experiment is incomplete, with {} of its {} rounds", counted, wanted),
        "if gputare is still running, ask again later; else compare again"};
  } else if (std::cmp_less(counted, wanted)) {
    comparison.verdict = Verdict::contaminated;
    comparison.doubt = {fmt::format("rounds kept being disturbed, and only {} of {} count", counted, wanted),
                        "remove the cause, or allow more --retries"};
  }
  conclude(comparison, options);
  return comparison;
}

Comparison compare_stored(StoredSide first, StoredSide second, const CompareOptions& options) {
  Comparison comparison{.verdict = Verdict::clean};
  add_stored_side(comparison, std::move(first));
  add_stored_side(comparison, std::move(second));
  list_counted(comparison);
  for (std::size_t side = 0; side < comparison.sides.size(); ++side) check_stored_side(comparison, side);
  conclude(comparison, options);
  return comparison;
}

Comparison comparison_of_failure(const Error& error) { return {.failure = Halt{.error = error}}; }

}  // namespace gputare::comparing
