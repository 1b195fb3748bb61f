#include <gtest/gtest.h>

#include <cmath>
#include <initializer_list>
#include <numbers>
#include <random>
#include <utility>
#include <vector>

#include "judge/history/changes.hpp"
#include "judge/history/newest.hpp"

namespace gputare::history {
namespace {

constexpr Criterion usual{.confidence = 0.95, .threshold = 0.02};

/// The logarithms of so many runs at each level. The noise is the same with any standard library.
std::vector<double> series_of(std::initializer_list<std::pair<int, double>> levels, double noise = 0.003,
                              std::uint32_t seed = 1) {
  std::mt19937 random{seed};
  const auto uniform = [&] { return (static_cast<double>(random()) + 0.5) / 0x1p32; };
  std::vector<double> logs;
  for (const auto& [runs, level] : levels)
    for (int run = 0; run < runs; ++run) {
      const double radius = std::sqrt(-2 * std::log(uniform()));
      logs.push_back(std::log(level) + noise * radius * std::cos(2 * std::numbers::pi * uniform()));
    }
  return logs;
}

std::vector<Shift> shifts_of(const std::vector<double>& logs) {
  return find_shifts(logs, fit_pieces(logs, usual.threshold), usual);
}

Newest newest_of(const std::vector<double>& logs) {
  return hold_against_past(logs, fit_pieces(logs, usual.threshold), usual);
}

TEST(History, FindsLastingStepsAndNothingThatComesBack) {
  const struct {
    const char* when;
    std::vector<double> logs;
    std::vector<std::size_t> want;
  } cases[] = {
      {"there is one run", series_of({{1, 1}}), {}},
      {"nothing changes", series_of({{60, 1}}), {}},
      {"the values are all the same", series_of({{60, 1}}, 0), {}},
      {"values without noise step", series_of({{10, 1}, {10, 1.03}}, 0), {10}},
      {"a short history steps", series_of({{4, 1}, {4, 1.05}}), {4}},
      {"the step is under the threshold", series_of({{30, 1}, {30, 1.015}}), {}},
      {"one run spikes", series_of({{30, 1}, {1, 3}, {30, 1}}), {}},
      {"five runs stray and come back", series_of({{30, 1}, {5, 1.2}, {30, 1}}), {}},
      {"three runs stray just before the end", series_of({{30, 1}, {3, 1.2}, {1, 1}}), {}},
      {"the first three runs stray", series_of({{3, 1.2}, {30, 1}}), {}},
      {"a regression is mended after ten runs", series_of({{30, 1}, {10, 1.2}, {30, 1}}), {30, 40}},
      {"two steps follow closely", series_of({{30, 1}, {4, 1.1}, {30, 1.2}}), {30, 34}},
      {"only the last two runs differ", series_of({{30, 1}, {2, 1.1}}), {}},
      {"the last three runs differ", series_of({{30, 1}, {3, 1.1}}), {30}},
      {"the values are at the ends of the range", series_of({{9, 1e-300}, {9, 1e300}}, 0), {9}},
  };
  for (const auto& [when, logs, want] : cases) {
    std::vector<std::size_t> places;
    for (const Shift& shift : shifts_of(logs)) places.push_back(shift.first);
    EXPECT_EQ(places, want) << "when " << when;
  }
}

TEST(History, ASecondModeOfTheNoiseIsNoChange) {
  int false_changes = 0;
  for (std::uint32_t seed = 0; seed < 50; ++seed) {
    auto logs = series_of({{100, 1}}, 0.003, seed);
    std::mt19937 random{seed + 1000};
    for (double& value : logs) value += random() % 10 < 3 ? 0.1 : 0;
    false_changes += shifts_of(logs).empty() ? 0 : 1;
  }
  EXPECT_LE(false_changes, 2);
}

TEST(History, AStepsIntervalHoldsTheTruthDespiteSpikes) {
  int covered = 0;
  for (std::uint32_t seed = 0; seed < 200; ++seed) {
    const auto shifts =
        shifts_of(series_of({{9, 1}, {1, 1.4}, {10, 1}, {9, 1.06}, {1, 1.3}, {10, 1.06}}, 0.01, seed));
    ASSERT_EQ(shifts.size(), 1U);
    const auto [low, high] = interval_of(shifts.front().estimate, 0.95).value();
    EXPECT_LT(high - low, 0.025);
    covered += low <= 1.06 && 1.06 <= high ? 1 : 0;
  }
  EXPECT_NEAR(covered, 190, 8);
}

TEST(History, SlopesAndSmallStepsAddUpToOneCreep) {
  auto slope = series_of({{100, 1}}, 0.005);
  for (std::size_t run = 0; run < slope.size(); ++run)
    slope[run] += std::log(1.045) * static_cast<double>(run) / 99;
  for (const auto& logs : {slope, series_of({{30, 1}, {30, 1.015}, {30, 1.03}, {30, 1.045}}, 0.001)}) {
    const auto shifts = shifts_of(logs);
    ASSERT_EQ(shifts.size(), 1U);
    EXPECT_EQ(shifts.front().shape, Shape::creep);
    EXPECT_NEAR(shifts.front().estimate.ratio(), 1.045, 0.005);
  }
}

TEST(History, HoldsTheNewestRunAgainstTheLevelInForce) {
  const struct {
    const char* when;
    std::vector<double> logs;
    Change want;
  } cases[] = {
      {"it is as before", series_of({{30, 1}}), Change::same},
      {"it is slower than ten runs", series_of({{10, 1}, {1, 1.042}}), Change::worse},
      {"two runs cannot tell the noise", series_of({{2, 1}, {1, 2}}), Change::undecided},
      {"the past has a spike", series_of({{5, 1}, {1, 1.5}, {5, 1}, {1, 1.042}}), Change::worse},
      {"the run before was as slow", series_of({{5, 1}, {2, 1.03}}), Change::worse},
      {"a regression is five runs old", series_of({{20, 1}, {5, 1.1}}), Change::worse},
      {"a regression has lasted", series_of({{20, 1}, {6, 1.1}}), Change::same},
      {"it loses half of a recent gain", series_of({{20, 1}, {8, 0.8}, {1, 0.9}}), Change::worse},
      {"it is faster", series_of({{20, 1}, {1, 0.9}}), Change::better},
  };
  for (const auto& [when, logs, want] : cases)
    EXPECT_EQ(decide(newest_of(logs).estimate, usual), want) << "when " << when;
}

TEST(History, OnlyFrequentStraysOfALikeSizeArePrecedents) {
  Precedents precedents;
  for (std::size_t run = 0; run < 100; ++run) precedents.add(run, run < 10 ? 20 : run < 12 ? 100 : 0.5);
  EXPECT_TRUE(precedents.are_common(15, 0.05));
  EXPECT_FALSE(precedents.are_common(4, 0.05));
  EXPECT_FALSE(precedents.are_common(90, 0.05));
}

}  // namespace
}  // namespace gputare::history
