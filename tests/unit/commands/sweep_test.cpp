#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "commands/sweep/driver.hpp"
#include "commands/sweep/study.hpp"

namespace gputare::sweep {
namespace {

TEST(SweepOrder, EveryRoundHasEveryPointAndEveryPointTheSameMeanPlace) {
  for (std::size_t points = 1; points < 12; ++points) {
    const auto order = visiting_order(points, 4, points);
    ASSERT_EQ(order.size(), 4 * points);
    std::vector<std::size_t> places(points);
    std::vector<int> rounds(points);
    for (std::size_t place = 0; place < order.size(); ++place) {
      places.at(order[place]) += place;
      rounds.at(order[place]) |= 1 << (place / points);
    }
    EXPECT_EQ(places, std::vector(points, 2 * (order.size() - 1)));
    EXPECT_EQ(rounds, std::vector(points, 0b1111));
  }
}

/// A sweep of six clocks whose runs take `cost(1800 MHz / clock, share of the sweep that has passed)`.
Scaling fit_of(const std::vector<std::size_t>& order, const std::function<double(double, double)>& cost) {
  std::vector<Cost> runs;
  for (const std::size_t point : order) {
    const Megahertz clock{900 + 180 * static_cast<double>(point)};
    runs.push_back({clock, cost(1800 / clock.value,
                                static_cast<double>(runs.size()) / static_cast<double>(order.size()))});
  }
  return fit_scaling(runs, percent(95)).value();
}

TEST(SweepOrder, DriftDoesNotBecomeASlopeAsItDoesInARisingOrder) {
  const auto warming = [](double /*slowdown*/, double passed) { return 1.1 - 0.1 * std::exp(-4 * passed); };
  for (int rounds = 1; rounds <= 4; ++rounds) {
    std::vector<std::size_t> rising;
    for (std::size_t point = 0; point < 6; ++point)
      rising.insert(rising.end(), static_cast<std::size_t>(rounds), point);
    EXPECT_LT(fit_of(rising, warming).share_high, -0.05);
    for (unsigned seed = 0; seed < 50; ++seed) {
      const Scaling fit = fit_of(visiting_order(6, rounds, seed), warming);
      EXPECT_TRUE(fit.share_low < 0 && fit.share_high > 0) << rounds << " rounds, seed " << seed;
    }
  }
}

std::optional<LeastEnergy> least_of(const std::vector<std::optional<double>>& joules) {
  std::vector<SweepPoint> points(joules.size());
  for (std::size_t at = 0; at < joules.size(); ++at)
    if (const auto mean = joules[at]) points[at].energy = Estimate{.mean = *mean, .margin = 5};
  return find_least_energy(points);
}

TEST(SweepEnergy, TheLeastIsAtTheEdgeUnlessBothSidesWereMeasured) {
  const auto place = [](const std::vector<std::optional<double>>& joules) {
    const LeastEnergy least = least_of(joules).value();
    return std::pair{static_cast<int>(least.point), least.at_edge};
  };
  EXPECT_EQ(place({240, 265, 320}), std::pair(0, true));
  EXPECT_EQ(place({280, 265, 320}), std::pair(1, false));
  EXPECT_EQ(place({280, 265, 240}), std::pair(2, true));
  EXPECT_EQ(place({std::nullopt, 265, 320}), std::pair(1, true));
  EXPECT_FALSE(least_of({std::nullopt, 265}));
}

TEST(SweepEnergy, APointWithinBothMarginsIsATie) {
  EXPECT_EQ(least_of({255, 248, 256}).value().ties, std::vector<std::size_t>{0});
}

TEST(SweepScaling, FindsTheFixedPartAndTheScaledOne) {
  const Scaling fit = fit_of({0, 2, 5}, [](double slowdown, double /*passed*/) { return 1 + 3 * slowdown; });
  EXPECT_EQ(fit.at, Megahertz{1800});
  EXPECT_NEAR(fit.fixed, 1, 1e-9);
  EXPECT_NEAR(fit.scaled, 3, 1e-9);
  EXPECT_NEAR(fit.share_low, 0.75, 1e-6);
}

TEST(SweepScaling, ItsIntervalCoversTheTruthAsOftenAsItSays) {
  std::mt19937_64 random{1};
  const auto order = visiting_order(6, 4, 1);
  for (const double share : {0.0, 0.6, 1.0}) {
    for (const double noise : {0.01, 0.05}) {
      std::lognormal_distribution<double> factor{0, noise};
      int covered = 0;
      for (int trial = 0; trial < 2000; ++trial) {
        const Scaling fit = fit_of(order, [&](double slowdown, double /*passed*/) {
          return (1 - share + share * slowdown) * factor(random);
        });
        covered += fit.share_low <= share && share <= fit.share_high ? 1 : 0;
      }
      EXPECT_NEAR(covered / 2000.0, 0.95, 0.02) << "share " << share << ", noise " << noise;
    }
  }
}

TEST(SweepScaling, MakesNoFitOfTooLittle) {
  const std::vector<std::vector<Cost>> cases{{{{900}, 2}, {{1800}, 1}},
                                             {{{1600}, 2}, {{1605}, 1}, {{1610}, 1}},
                                             {{{900}, 2}, {{1200}, 0}, {{1800}, 1}}};
  for (const auto& runs : cases) EXPECT_FALSE(fit_scaling(runs, percent(95)));
}

/// Searches a GPU of 345 to 1980 MHz, on which a lock above `holds` runs at `sags_to(lock)`.
std::pair<Search, std::size_t> search_on(double step, double holds, Limiter limiter,
                                         const std::function<double(double)>& sags_to) {
  std::vector<PointRun> trials;
  while (true) {
    const Search next = search_after(trials, Megahertz{step}, 4);
    if (next.state != Search::State::going_on || trials.size() > 40) return {next, trials.size()};
    const double asked = next.clock.value_or(Megahertz{1980}).value;
    EXPECT_TRUE(asked >= 345 && asked <= 1980) << asked;
    const double lock = step == 0 ? asked : std::round(asked / step) * step;
    const bool held = lock <= holds;
    trials.push_back({.setting = lock,
                      .clock = Megahertz{held ? lock : sags_to(lock)},
                      .hold = held ? ClockStatus::held : ClockStatus::sagged,
                      .limiter = held ? Limiter::none : limiter,
                      .used_gpu = true,
                      .verdict = Verdict::clean});
  }
}

TEST(SweepSearch, EndsAtTheHighestStepThatHoldsWhateverTheSagLooksLike) {
  for (const double step : {15.0, 7.5, 0.0}) {
    for (int whole = 700; whole < 2000; whole += 37) {
      const double holds = whole;
      const struct {
        const char* when;
        Limiter limiter;
        std::function<double(double)> sags_to;
        std::size_t most_runs;
      } cases[] = {
          {"it sits at the power limit", Limiter::power, [&](double /*lock*/) { return holds; }, 8},
          {"heat halves the clock", Limiter::heat, [](double /*lock*/) { return 600; }, 14},
          {"it only dips", Limiter::power, [](double lock) { return lock; }, 20},
      };
      for (const auto& [when, limiter, sags_to, most_runs] : cases) {
        SCOPED_TRACE(testing::Message() << when << ", step " << step << ", holds " << holds);
        const auto [search, runs] = search_on(step, holds, limiter, sags_to);
        ASSERT_EQ(search.state, Search::State::found);
        EXPECT_NEAR(search.clock->value, std::min(holds, 1980.0) - 7.5, 7.5);
        EXPECT_LE(runs, most_runs);
      }
    }
  }
}

TEST(SweepSearch, GivesUpWhereNothingHolds) {
  EXPECT_EQ(search_on(15, 0, Limiter::heat, [](double lock) { return lock; }).first.state,
            Search::State::none_holds);
}

TEST(SweepSearch, AClockThatFailsOnceWhileItIsConfirmedIsNotTheAnswer) {
  const auto at = [](double lock, double clock) -> PointRun {
    return {.setting = lock,
            .clock = Megahertz{clock},
            .hold = clock < lock ? ClockStatus::sagged : ClockStatus::held,
            .limiter = Limiter::power,
            .used_gpu = true,
            .verdict = Verdict::clean};
  };
  std::vector trials{at(1980, 1605), at(1605, 1605), at(1605, 1605)};
  EXPECT_EQ(search_after(trials, Megahertz{15}, 2).state, Search::State::found);
  trials.push_back(at(1605, 1560));
  const Search next = search_after(trials, Megahertz{15}, 2);
  EXPECT_EQ(next.state, Search::State::going_on);
  EXPECT_EQ(next.clock, Megahertz{1560});
}

}  // namespace
}  // namespace gputare::sweep
