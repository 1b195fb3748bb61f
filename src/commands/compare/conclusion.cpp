// The verdict and the exit code of a comparison whose rows are made.

#include "judge/verdict/conclusion.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.hpp"
#include "commands/compare/analysis.hpp"
#include "commands/compare/figures.hpp"

namespace gputare::comparing {
namespace {

void doubt_inconclusive_runs(Comparison& comparison) {
  const auto is_doubtful = [](const ComparedRun& trial) {
    return trial.use == RunUse::counted && trial.doubt;
  };
  const auto first = std::ranges::find_if(comparison.trials, is_doubtful);
  if (comparison.verdict != Verdict::clean || first == comparison.trials.end()) return;
  comparison.verdict = Verdict::inconclusive;
  comparison.doubt = {
      fmt::format("a disturbance cannot be ruled out in {} of the runs that count: {}",
                  std::ranges::count_if(comparison.trials, is_doubtful), first->doubt.value_or("")),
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
    if (const auto sign = unfinished_work_in(trial))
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

/// A failed case ends the comparison with the exit code of its command, if that has failed too.
std::optional<Halt> failure_of_cases(const Comparison& comparison) {
  std::optional<Halt> failure;
  for (const ComparedRun& trial : comparison.trials)
    if (!failure && trial.use == RunUse::counted) failure = halt_at(trial.summary);
  if (!comparison.failed_case) return failure;
  if (!failure) failure.emplace();
  failure->error = *comparison.failed_case;
  return failure;
}

/// One run is enough only where the other side's runs tell the noise.
bool are_too_few(std::size_t runs, std::size_t of_the_other_side) {
  return runs < (of_the_other_side >= fewest_runs_to_tell_the_noise ? 1U : 2U);
}

}  // namespace

// Too few runs give no interval. The result is then only undecided, unless the side's other runs were left
// out as contaminated.
void check_stored_side(Comparison& comparison, std::size_t side) {
  const auto was_disturbed = [&](const std::string& metric) {
    return std::ranges::any_of(comparison.trials, [&](const ComparedRun& trial) {
      return trial.side == side && RunFigures{trial.summary}.verdict_of(metric) == Verdict::contaminated;
    });
  };
  std::vector<std::string> lacking;
  for (const ComparedMetric& measure : comparison.measures)
    if (measure.is_paired_up && measure.sides.contains(side) &&
        are_too_few(measure.values[side].size(), measure.values[1 - side].size()) &&
        was_disturbed(measure.name))
      lacking.push_back(measure.name);
  const std::size_t counted = comparison.sides[side].counted.size();
  const bool lacks_runs = are_too_few(counted, comparison.sides[1 - side].counted.size());
  const auto is_spoilt = [&](const ComparedRun& trial) {
    return trial.side == side && trial.use == RunUse::left_out &&
           (trial.summary.verdict == Verdict::contaminated ||
            std::ranges::count(trial.summary.phases, Verdict::contaminated, &Phase::verdict) > 0);
  };
  if (!lacking.empty() || (lacks_runs && std::ranges::any_of(comparison.trials, is_spoilt))) {
    comparison.verdict = Verdict::contaminated;
    comparison.doubt = {fmt::format("too few of {}'s runs were undisturbed{}", side_name(side),
                                    lacks_runs ? "" : " in " + list_of(lacking)),
                        "make more, with gputare run --retries N"};
  } else if (counted == 0) {
    comparison.failure = Halt{.error = {fmt::format("none of {}'s runs can be used", side_name(side)),
                                        "give the records of runs whose command succeeded"}};
  }
}

// Each metric has rounds of its own, so the one that has the fewest decides.
void check_rounds(Comparison& comparison, bool has_ended, int wanted) {
  std::size_t fewest = comparison.sides.front().counted.size();
  const bool all_lack_rounds = std::cmp_less(fewest, wanted);
  std::vector<std::string> lacking;
  for (const ComparedMetric& measure : comparison.measures) {
    if (!measure.is_paired_up || std::cmp_greater_equal(measure.values.front().size(), wanted)) continue;
    fewest = std::min(fewest, measure.values.front().size());
    lacking.push_back(measure.name);
  }
  if (!has_ended) {
    comparison.verdict = Verdict::inconclusive;
    comparison.doubt = {fmt::format("the experiment is incomplete, with {} of its {} rounds", fewest, wanted),
                        "if gputare is still running, ask again later; else compare again"};
  } else if (std::cmp_less(fewest, wanted)) {
    const bool is_an_unmarked_suite =
        std::ranges::count(comparison.measures, false, &ComparedMetric::is_a_case) > 1;
    comparison.verdict = Verdict::contaminated;
    comparison.doubt = {
        all_lack_rounds ? fmt::format("rounds kept being disturbed, and only {} of {} count", fewest, wanted)
                        : fmt::format("{} kept being disturbed, and as few as {} of {} rounds count",
                                      list_of(lacking), fewest, wanted),
        fmt::format("remove the cause, or allow more --retries{}",
                    is_an_unmarked_suite
                        ? "; with --suite, a disturbance costs only the cases that it touches"
                        : "")};
  }
}

void conclude(Comparison& comparison, const CompareOptions& options) {
  comparison.was_cut_short = comparison.failure.has_value();
  if (!comparison.failure) comparison.failure = failure_of_cases(comparison);
  doubt_unfinished_work(comparison);
  doubt_inconclusive_runs(comparison);
  if (!has_regression(comparison)) {
    if (comparison.lost_metric) cast_doubt(comparison, *comparison.lost_metric);
    if (!comparison.contrasts.empty()) doubt_unused_gpu(comparison);
  }
  if (comparison.failure) {
    // The other cases' rows are an answer, so the reader must still learn what speaks against them.
    if (comparison.doubt && !comparison.was_cut_short) comparison.notes.push_back(*comparison.doubt);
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

}  // namespace gputare::comparing
