#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>
#include <string>
#include <vector>

#include "commands/compare/analysis.hpp"

namespace gputare::comparing {
namespace {

constexpr int cases_of_a_suite = 8;
constexpr double true_ratio = 1.03;

struct SharedNode {
  const char* name;
  int runs;
  /// How much slower the GPU gets during one whole run. The runs themselves scatter by 1%.
  double drift;
  bool repeats_only_cases;
};

/// Compares two suites as `compare` does, on a node where a visitor slows two cases of every other run by
/// half. Its numbers are the same with any standard library.
class VisitedSuite {
 public:
  VisitedSuite(const SharedNode& node, std::uint32_t seed) : node_(node), random_(seed) {
    options_.runs = node.runs;
    options_.threshold = percent(50);
  }

  Comparison compare() {
    experiment_ = {.folder = "x", .plan = {.commands = {{"a"}, {"b"}}}, .end = ExperimentEnd{}};
    level_ = 1;
    int round = 0;
    BalancedOrder orders{2, static_cast<std::uint32_t>(random_())};
    std::vector<Order> planned;
    while (round < node_.runs) {
      ++round;
      for (const int side : planned.emplace_back(orders.next())) run(side, round, {});
    }
    while (true) {
      Comparison comparison = compare_rounds(experiment_, options_);
      const auto repeat = next_repeat(comparison, planned, true);
      if (!repeat) return comparison;
      ++round;
      for (const int side : repeat->order)
        run(side, round,
            node_.repeats_only_cases ? repeat->lacking.at(static_cast<std::size_t>(side))
                                     : std::vector<std::string>{});
    }
  }

 private:
  void run(int side, int round, const std::vector<std::string>& only) {
    Summary summary{.outcome = Outcome::judged, .verdict = Verdict::clean, .complete = true};
    const int visited = static_cast<int>(random_() % (2UL * cases_of_a_suite));
    for (int number = 0; number < cases_of_a_suite; ++number) {
      const auto name = fmt::format("case{}", number);
      if (!only.empty() && std::ranges::count(only, name) == 0) continue;
      const bool is_hit = number == visited || number == visited + 1;
      level_ *= 1 + node_.drift / cases_of_a_suite;
      const double time = level_ * (1 + 0.01 * normal()) * (side == 0 ? 1 : true_ratio) * (is_hit ? 1.5 : 1);
      summary.metrics.push_back({.name = name, .value = time});
      summary.phases.push_back({.name = name, .verdict = is_hit ? Verdict::contaminated : Verdict::clean});
      if (!is_hit) continue;
      summary.verdict = Verdict::contaminated;
      summary.findings = {{.rule = RuleId::foreign_process, .effect = Effect::contaminated}};
    }
    summary.command_duration = Seconds{static_cast<double>(summary.metrics.size())};
    experiment_.runs.push_back({.place = {side, "", round, false, !only.empty()}, .summary = summary});
  }

  double uniform() { return (static_cast<double>(random_()) + 0.5) / 0x1p32; }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  SharedNode node_;
  std::mt19937 random_;
  CompareOptions options_;
  Experiment experiment_;
  double level_ = 1;
};

bool holds_the_truth(const std::optional<RatioInterval>& interval) {
  return interval && interval->low <= true_ratio && true_ratio <= interval->high;
}

class DroppedCases : public testing::TestWithParam<SharedNode> {};

// The bounds lie three standard errors from 95%. Under 6 rounds the drift is not fitted, and widens the
// intervals.
TEST_P(DroppedCases, EachCaseGetsItsRunsAndItsIntervalHoldsTheTruth) {
  constexpr int suites = 150;
  VisitedSuite suite{GetParam(), 1};
  double intervals_that_hold = 0;
  double suites_that_hold = 0;
  for (int trial = 0; trial < suites; ++trial) {
    const Comparison comparison = suite.compare();
    ASSERT_EQ(comparison.verdict, Verdict::clean);
    ASSERT_EQ(comparison.contrasts.size(), cases_of_a_suite);
    bool all_hold = true;
    for (const Contrast& contrast : comparison.contrasts) {
      ASSERT_GE(contrast.estimate.runs, GetParam().runs);
      intervals_that_hold += holds_the_truth(interval_of(contrast.estimate, 0.95)) ? 1 : 0;
      all_hold = all_hold && holds_the_truth(contrast.interval);
    }
    suites_that_hold += all_hold ? 1 : 0;
  }
  const double share = intervals_that_hold / (suites * cases_of_a_suite);
  RecordProperty("share", std::to_string(share));
  RecordProperty("share_of_suites", std::to_string(suites_that_hold / suites));
  EXPECT_GE(share, 0.931);
  EXPECT_LE(share, GetParam().runs < 6 ? 0.995 : 0.969);
  EXPECT_GE(suites_that_hold / suites, 0.896);
}

INSTANTIATE_TEST_SUITE_P(Nodes, DroppedCases,
                         testing::Values(SharedNode{"WholeRepeats", 10, 0.01, false},
                                         SharedNode{"PartialRepeatsUnderSteepDrift", 10, 0.1, true},
                                         SharedNode{"FewRounds", 4, 0.01, true}),
                         [](const auto& node) { return node.param.name; });

}  // namespace
}  // namespace gputare::comparing
