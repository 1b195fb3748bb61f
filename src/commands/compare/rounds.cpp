#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <span>
#include <utility>

#include "base/stats/ratio.hpp"
#include "base/text.hpp"
#include "commands/compare/analysis.hpp"
#include "commands/compare/figures.hpp"
#include "commands/experiment/series.hpp"

namespace gputare::comparing {
namespace {

class Rounds {
 public:
  Rounds(Series& series, const CompareOptions& options)
      : series_(series),
        options_(options),
        sides_(static_cast<int>(series.experiment().plan.commands.size())),
        wanted_(options.runs.value_or(default_runs)),
        warmups_(options.warmup.value_or(0)),
        retries_left_(options.retries.value_or(wanted_)),
        order_(sides_, static_cast<std::uint32_t>(options.seed.value_or(0))) {}

  /// Runs all rounds. It also succeeds where it gives up on disturbed rounds, since the count of good rounds
  /// then shows that.
  OrHalt<> run_all() {
    for (int round = 1; round <= warmups_; ++round)
      for (int side = 0; side < sides_; ++side) {
        progress_.show(fmt::format("warm-up {} of {}", round, warmups_),
                       (warmups_ - round + 1 + wanted_) * sides_ - side);
        if (auto ran = run(side, round, true); !ran) return ran;
      }
    // A round is repeated in the same order, so that the balance holds among those that count.
    for (auto order = order_.next(); std::cmp_less(planned_.size(), wanted_);) {
      const auto counts = run_round({.order = order}, fmt::format("round {}", planned_.size() + 1));
      if (!counts) return tl::make_unexpected(counts.error());
      if (!*counts && retries_left_-- == 0) return {};
      if (!*counts) continue;
      planned_.push_back(std::exchange(order, order_.next()));
      if (planned_.size() == 1)
        if (auto alike = check_first_round(); !alike) return alike;
    }
    return make_up_for_dropped_metrics();
  }

 private:
  [[nodiscard]] const Summary& last_run() const { return series_.experiment().runs.back().summary; }

  OrHalt<> make_up_for_dropped_metrics() {
    for (int number = 1; retries_left_ > 0; ++number) {
      const auto repeat = next_repeat(compare_rounds(series_.experiment(), options_), planned_,
                                      options_.policy.fail_on == FailOn::inconclusive && !keeps_doubtful_);
      if (!repeat) break;
      --retries_left_;
      if (const auto counts = run_round(*repeat, fmt::format("repeat {}", number)); !counts)
        return tl::make_unexpected(counts.error());
    }
    return {};
  }

  [[nodiscard]] Result<> check_last_run(std::span<const std::string> only_cases) const {
    if (only_cases.empty()) return check_named_metrics(last_run(), options_.metrics.specs, options_.compared);
    // A metric of the whole run may well be missing where only some cases were run.
    if (!last_run().metrics.empty() || last_run().verdict == Verdict::contaminated) return {};
    return fail(fmt::format("{} gave no figure when it was asked for only {}",
                            command_text(last_run().command), list_of(only_cases)),
                "check that the command passes its flags on to the suite");
  }

  OrHalt<> run(int side, int round, bool warmup, const std::vector<std::string>& only_cases = {}) {
    const RunPlace place{side, lower_case(side_name(static_cast<std::size_t>(side))), round, warmup};
    if (auto ran = series_.run(place, options_.settings, {only_cases, true}); !ran) return ran;
    progress_.note_run(last_run());
    return check_last_run(only_cases).map_error([&](const Error& error) {
      series_.drop_last(1);
      Halt halt = halt_at(last_run()).value_or(Halt{.error = error});
      halt.output = series_.last_output();
      return halt;
    });
  }

  /// Runs one round, for all metrics unless some are `lacking`. Returns false if the round is dropped whole,
  /// which it is as soon as one of its runs has none of those metrics undisturbed.
  OrHalt<bool> run_round(const Repeat& round, const std::string& title) {
    ++round_;
    const bool is_planned = round.lacking.empty();
    const int rounds_left = std::max(wanted_ - static_cast<int>(planned_.size()), 1);
    bool is_doubtful = false;
    for (int done = 0; const int side : round.order) {
      auto needed = is_planned ? std::vector<std::string>{} : round.lacking[static_cast<std::size_t>(side)];
      progress_.show(is_planned
                         ? fmt::format("{} of {}", title, wanted_)
                         : fmt::format("{}, for {}", title, counted(round.lacking.front().size(), "metric")),
                     rounds_left * sides_ - done);
      if (const auto ran = run(side, round_, false, round.is_of_cases ? needed : std::vector<std::string>{});
          !ran)
        return tl::make_unexpected(ran.error());
      ++done;
      if (needed.empty()) needed = names_to_compare(last_run(), options_.compared);
      const RunFigures figures{last_run()};
      const Verdict best = figures.best_verdict_of(needed);
      is_doubtful = is_doubtful || best == Verdict::inconclusive;
      if (best == Verdict::clean || (best == Verdict::inconclusive && !may_repeat_for_doubt())) {
        tell_of_dropped_metrics(title, figures, needed);
        continue;
      }
      series_.drop_last(static_cast<std::size_t>(done));
      progress_.interject(fmt::format("{} is dropped: {}", title,
                                      figures.objection_to(needed.empty() ? "" : needed.front())));
      has_doubted_ = has_doubted_ || best == Verdict::inconclusive;
      return false;
    }
    keeps_doubtful_ = keeps_doubtful_ || is_doubtful;
    has_doubted_ = keeps_doubtful_;
    return true;
  }

  void tell_of_dropped_metrics(const std::string& title, const RunFigures& figures,
                               std::vector<std::string> names) {
    std::erase_if(names,
                  [&](const std::string& name) { return figures.verdict_of(name) != Verdict::contaminated; });
    if (!names.empty())
      progress_.interject(
          fmt::format("dropped from {}: {}: {}", title, list_of(names), figures.objection_to(names.front())));
  }

  // Missing evidence may be a passing gap, which one repeat mends. If it comes twice it is normal for this
  // host, and repeats would only cost time.
  [[nodiscard]] bool may_repeat_for_doubt() const {
    return options_.policy.fail_on == FailOn::inconclusive && !has_doubted_ && retries_left_ > 0;
  }

  // Sides whose metrics do not match are found now, and not after the last round. A failed case is no reason
  // to stop while others can be compared.
  [[nodiscard]] OrHalt<> check_first_round() const {
    const Comparison first = compare_rounds(series_.experiment(), options_);
    if (!first.failure || std::ranges::any_of(first.measures, &ComparedMetric::is_paired_up)) return {};
    return tl::make_unexpected(*first.failure);
  }

  Series& series_;
  const CompareOptions& options_;
  const int sides_;
  const int wanted_;
  const int warmups_;
  int retries_left_;
  BalancedOrder order_;
  SeriesProgress progress_;
  int round_ = 0;
  /// The order of each of the --runs rounds that has been made so far.
  std::vector<Order> planned_;
  /// Whether the current round repeats an inconclusive one.
  bool has_doubted_ = false;
  /// Whether an inconclusive round has been counted already.
  bool keeps_doubtful_ = false;
};

ExperimentPlan plan_of(const std::vector<std::string>& lines, const CompareOptions& options) {
  const auto as_percent = [](Ratio share) { return fmt::format("{:.10g}%", share.value * 100); };
  ExperimentPlan plan{.kind = std::string{kind},
                      .options = {{"runs", std::to_string(options.runs.value_or(default_runs))},
                                  {"warmup", std::to_string(options.warmup.value_or(0))},
                                  {"seed", std::to_string(options.seed.value_or(0))},
                                  {"threshold", as_percent(options.threshold)},
                                  {"confidence", as_percent(options.confidence)},
                                  {"fail-on", std::string{name_of(options.policy.fail_on)}}}};
  for (const std::string& rename : options.renames) plan.options.push_back({"rename", rename});
  for (const std::string& name : options.compared)
    plan.options.push_back({std::string{compared_metric_option}, name});
  for (const std::string& line : lines) plan.commands.push_back({"sh", "-c", line});
  return plan;
}

}  // namespace

Comparison compare_commands(const std::vector<std::string>& lines, CompareOptions options) {
  constexpr unsigned seeds = 1'000'000;
  if (!options.seed) options.seed = static_cast<int>(std::random_device{}() % seeds);
  const auto series = Series::begin(options, plan_of(lines, options));
  if (!series) return comparison_of_failure(series.error());
  const auto finished = Rounds{**series, options}.run_all();
  return compare_rounds((*series)->finish(finished ? std::nullopt : std::optional{finished.error()}),
                        options);
}

}  // namespace gputare::comparing
