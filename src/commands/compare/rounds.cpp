#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "base/stats/ratio.hpp"
#include "base/text.hpp"
#include "commands/compare/analysis.hpp"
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
    for (auto order = order_.next(); counted_ < wanted_;) {
      const auto counts = run_round(order);
      if (!counts) return tl::make_unexpected(counts.error());
      if (!*counts && retries_left_-- == 0) break;
      if (!*counts) continue;
      if (++counted_ == 1)
        if (auto alike = check_first_round(); !alike) return alike;
      order = order_.next();
    }
    return {};
  }

 private:
  [[nodiscard]] const Summary& last_run() const { return series_.experiment().runs.back().summary; }

  OrHalt<> run(int side, int round, bool warmup) {
    const RunPlace place{side, lower_case(side_name(static_cast<std::size_t>(side))), round, warmup};
    if (auto ran = series_.run(place, options_.settings); !ran) return ran;
    progress_.note_run(last_run());
    if (last_run().verdict == Verdict::contaminated) return {};
    return check_metrics(last_run()).map_error([&](const Error& error) {
      series_.drop_last(1);
      return Halt{.error = error, .output = series_.last_output()};
    });
  }

  /// Runs one round. Returns false if the round is dropped.
  OrHalt<bool> run_round(const std::vector<int>& order) {
    ++round_;
    bool is_doubtful = false;
    for (int done = 0; const int side : order) {
      progress_.show(fmt::format("round {} of {}", counted_ + 1, wanted_),
                     (wanted_ - counted_) * sides_ - done);
      if (const auto ran = run(side, round_, false); !ran) return tl::make_unexpected(ran.error());
      ++done;
      const bool inconclusive = last_run().verdict == Verdict::inconclusive;
      is_doubtful = is_doubtful || inconclusive;
      if (last_run().verdict != Verdict::contaminated && (!inconclusive || !may_repeat_for_doubt())) continue;
      series_.drop_last(static_cast<std::size_t>(done));
      progress_.interject(fmt::format("round {} is dropped: {}", counted_ + 1, gravest_finding(last_run())));
      has_doubted_ = has_doubted_ || inconclusive;
      return false;
    }
    keeps_doubtful_ = keeps_doubtful_ || is_doubtful;
    has_doubted_ = keeps_doubtful_;
    return true;
  }

  // Missing evidence may be a passing gap, which one repeat mends. If it comes twice it is normal for this
  // host, and repeats would only cost time.
  [[nodiscard]] bool may_repeat_for_doubt() const {
    return options_.policy.fail_on == FailOn::inconclusive && !has_doubted_ && retries_left_ > 0;
  }

  // Sides whose metrics do not match are found now, and not after the last round.
  [[nodiscard]] OrHalt<> check_first_round() const {
    const auto failure = compare_rounds(series_.experiment(), options_).failure;
    return failure ? tl::make_unexpected(*failure) : OrHalt<>{};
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
  int counted_ = 0;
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
