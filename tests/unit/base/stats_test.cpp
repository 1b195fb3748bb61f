#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>
#include <vector>

#include "base/stats/ratio.hpp"
#include "base/stats/statistics.hpp"

namespace gputare {
namespace {

TEST(Histogram, StaysCloseWhenItHasMoreValuesThanRoom) {
  Histogram clocks;
  for (int step = 0; step < 60'100; ++step) clocks.add(1500 + step * 7919 % 601, 0.1);
  EXPECT_EQ(clocks.quantile(0), 1500);
  EXPECT_EQ(clocks.quantile(1), 2100);
  EXPECT_NEAR(clocks.median().value(), 1800, 10);

  for (int step = 0; step < 70'000; ++step) clocks.add(900 + step % 3, 0.1);
  EXPECT_NEAR(clocks.median().value(), 901, 1);
}

enum class Noise { normal, skewed, drifting };

/// A benchmark whose runs scatter by 1%. Its numbers are the same with any standard library.
class NoisyMachine {
 public:
  NoisyMachine(Noise noise, std::uint32_t seed) : noise_(noise), random_(seed) {}

  /// Ten rounds in `compare`'s order, where the second side truly takes `ratio` times as long.
  std::vector<Pair> rounds(double ratio) {
    BalancedOrder order{2, static_cast<std::uint32_t>(random_())};
    level_ = 1;
    std::vector<Pair> pairs(10);
    for (Pair& pair : pairs) {
      const auto sides = order.next();
      pair.lag = sides.front() == 0 ? 1 : -1;
      for (const int side : sides) (side == 0 ? pair.first : pair.second) = run() * (side == 0 ? 1 : ratio);
    }
    return pairs;
  }

  double run() {
    // Mostly near its floor, with a tail of slow runs.
    if (noise_ == Noise::skewed) return 1 - 0.01 * std::log(uniform());
    // It warms by 1% a run, 22% in all, and wanders as it does.
    if (noise_ == Noise::drifting) level_ *= 1.01 + 0.002 * normal();
    return level_ * (1 + 0.01 * normal());
  }

 private:
  double uniform() { return (static_cast<double>(random_()) + 0.5) / 0x1p32; }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  Noise noise_;
  std::mt19937 random_;
  double level_ = 1;
};

constexpr int trials = 2000;
constexpr Criterion usual{.confidence = 0.95, .threshold = 0.02};

double share_of_trials(const auto& happens) {
  int count = 0;
  for (int trial = 0; trial < trials; ++trial) count += happens() ? 1 : 0;
  return static_cast<double>(count) / trials;
}

bool covers(const RatioEstimate& estimate, double truth, double confidence = usual.confidence) {
  const auto interval = interval_of(estimate, confidence);
  return interval && interval->low <= truth && truth <= interval->high;
}

class Comparing : public testing::TestWithParam<Noise> {
 protected:
  NoisyMachine machine_{GetParam(), 1};
};

TEST_P(Comparing, IntervalCoversTheTruthAsOftenAsItSays) {
  const double share = share_of_trials([&] { return covers(paired_ratio(machine_.rounds(1.03)), 1.03); });
  RecordProperty("share", std::to_string(share));
  EXPECT_GE(share, 0.93);
  EXPECT_LE(share, 0.97);
}

TEST_P(Comparing, CommandAgainstItselfIsSeldomWorse) {
  const double share =
      share_of_trials([&] { return decide(paired_ratio(machine_.rounds(1)), usual) == Change::worse; });
  RecordProperty("share", std::to_string(share));
  EXPECT_LE(share, 0.025);

  // With no threshold only the interval guards, and its upper tail is 2.5% by design: give or take three
  // standard errors.
  const double bare = share_of_trials(
      [&] { return decide(paired_ratio(machine_.rounds(1)), {.confidence = 0.95}) == Change::worse; });
  RecordProperty("share_with_no_threshold", std::to_string(bare));
  EXPECT_NEAR(bare, 0.025, 0.0105);
}

TEST_P(Comparing, FindsARegressionOfFivePercent) {
  const double share =
      share_of_trials([&] { return decide(paired_ratio(machine_.rounds(1.05)), usual) == Change::worse; });
  RecordProperty("share", std::to_string(share));
  EXPECT_GE(share, 0.99);
}

INSTANTIATE_TEST_SUITE_P(Noises, Comparing, testing::Values(Noise::normal, Noise::skewed, Noise::drifting));

TEST(Ratio, UnpairedIntervalCoversWithSidesOfUnequalSizeAndSpread) {
  NoisyMachine machine{Noise::normal, 2};
  const double share = share_of_trials([&] {
    std::vector<double> steady(15);
    std::vector<double> restless(5);
    std::ranges::generate(steady, [&] { return machine.run(); });
    std::ranges::generate(restless, [&] { return 2 * std::pow(machine.run(), 4); });
    return covers(unpaired_ratio(steady, restless), 2);
  });
  EXPECT_NEAR(share, 0.95, 0.02);
}

TEST(Ratio, ASingleRunGetsAPredictionInterval) {
  NoisyMachine machine{Noise::normal, 4};
  int covered = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::vector<double> past(10);
    std::ranges::generate(past, [&] { return machine.run(); });
    const std::vector tonight{2 * machine.run()};
    covered += covers(unpaired_ratio(past, tonight), 2) ? 1 : 0;
    ASSERT_DOUBLE_EQ(unpaired_ratio(tonight, past).log_ratio, -unpaired_ratio(past, tonight).log_ratio);
  }
  EXPECT_NEAR(covered, 950, 20);
}

TEST(Ratio, ManyIntervalsHoldAtOnce) {
  NoisyMachine machine{Noise::normal, 3};
  const double share = share_of_trials([&] {
    bool all_cover = true;
    for (int metric = 0; metric < 8; ++metric)
      all_cover = covers(paired_ratio(machine.rounds(1)), 1, confidence_of_each(0.95, 8)) && all_cover;
    return all_cover;
  });
  EXPECT_NEAR(share, 0.95, 0.02);
}

TEST(Ratio, DriftCancelsEvenWhereTheOrderIsNotBalanced) {
  std::vector<Pair> pairs;
  for (double level = 1; const double lag : {1, 1, -1, 1, 1, -1, 1}) {
    pairs.push_back({level, level * 1.03 * std::pow(1.02, lag), lag});
    level *= 1.04;
  }
  EXPECT_NEAR(paired_ratio(pairs).ratio(), 1.03, 1e-9);
}

TEST(Ratio, OutcomeFollowsTheIntervalTheThresholdAndTheDirection) {
  const struct {
    double ratio, error;
    Change where_lower_is_better, where_higher_is;
  } cases[] = {
      {1.03, 0.003, Change::worse, Change::better},
      {0.97, 0.003, Change::better, Change::worse},
      {1.01, 0.002, Change::same, Change::same},
      {1.02, 0, Change::same, Change::same},
      {1.03, 0.02, Change::undecided, Change::undecided},
      {1.018, 0.002, Change::undecided, Change::undecided},
  };
  for (const auto& [ratio, error, lower, higher] : cases) {
    const RatioEstimate estimate{std::log(ratio), error, 9, 10};
    EXPECT_EQ(decide(estimate, usual), lower) << ratio;
    EXPECT_EQ(decide(estimate, {0.95, 0.02, true}), higher) << ratio;
  }
  EXPECT_EQ(decide({.log_ratio = 1, .runs = 1}, usual), Change::undecided);
}

TEST(Ratio, SaysHowManyRunsWouldDecide) {
  // With 21 runs, t(20) = 2.086 times 0.02 * sqrt(10 / 21) is 0.0288, under log(1.03) = 0.0296. With 20 it is
  // over.
  EXPECT_EQ(runs_to_decide({std::log(1.03), 0.02, 9, 10}, usual, 10'000), 21);
  EXPECT_EQ(runs_to_decide({std::log(1.01999), 0.02, 9, 10}, usual, 10'000), std::nullopt);
}

TEST(BalancedOrder, GivesEachSideEachPlaceOnceInEveryBlock) {
  BalancedOrder order{3, 7};
  std::vector<std::vector<int>> openings;
  for (int block = 0; block < 20; ++block) {
    const std::vector rounds{order.next(), order.next(), order.next()};
    for (std::size_t place = 0; place < 3; ++place)
      EXPECT_TRUE(std::ranges::is_permutation(
          std::vector{rounds[0][place], rounds[1][place], rounds[2][place]}, rounds[0]));
    if (std::ranges::count(openings, rounds[0]) == 0) openings.push_back(rounds[0]);
  }
  EXPECT_EQ(openings.size(), 6);
}

}  // namespace
}  // namespace gputare
