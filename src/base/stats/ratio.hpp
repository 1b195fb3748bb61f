#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "base/names.hpp"
#include "base/stats/statistics.hpp"

namespace gputare {

// Estimates the ratio of a metric between the two sides of a comparison. All the arithmetic is on logarithms,
// because a benchmark's noise grows with its value, and because A over B then gives the same answer as B over
// A. Every value must be finite and above zero.

/// The geometric mean of some values, with their spread.
struct Typical {
  double value = 0;
  /// The standard deviation, as a share of the value. A single value has none.
  std::optional<double> spread;
};

/// `values` must not be empty.
Typical typical_of(std::span<const double> values);

struct RatioEstimate {
  double log_ratio = 0;
  double standard_error = 0;
  /// The degrees of freedom. They are 0 where too few runs leave the error unknown.
  double freedom = 0;
  /// The number of runs of the side that has fewer.
  int runs = 0;

  [[nodiscard]] double ratio() const;
};

/// Both sides' values from one round.
struct Pair {
  double first = 0;
  double second = 0;
  /// How many places after the first side the second ran: negative if before it. A run that has only a part
  /// of the work takes up only that part of a place.
  double lag = 0;
};

/// Estimates second over first from paired runs. Noise that is common to a round cancels, and the effect of
/// the order within a round is fitted and taken out, as in a crossover trial. `pairs` must not be empty.
RatioEstimate paired_ratio(std::span<const Pair> pairs);

/// The variance of a mean, and the degrees of freedom behind it.
struct Uncertainty {
  double variance = 0;
  double freedom = 0;
};

/// The estimate for a difference between two means of logarithms, by Welch's method.
RatioEstimate welch_estimate(double log_ratio, const Uncertainty& first, const Uncertainty& second);

constexpr std::size_t fewest_runs_to_tell_the_noise = 3;

/// The estimate for the difference between one run and the mean of `others` runs. The single run is taken to
/// be as noisy as the runs of `noise`, so its interval is a prediction interval.
RatioEstimate single_run_estimate(double log_ratio, double others, const Moments& noise);

/// Estimates second over first by Welch's method, or by `single_run_estimate` where a side has only one run.
/// Neither side may be empty.
RatioEstimate unpaired_ratio(std::span<const double> first, std::span<const double> second);

struct RatioInterval {
  double low = 0;
  double high = 0;
};

std::optional<RatioInterval> interval_of(const RatioEstimate& estimate, double confidence);

/// The confidence that each of `count` intervals needs, for all of them to hold at once with `confidence`
/// (Bonferroni).
double confidence_of_each(double confidence, std::size_t count);

enum class Change { better, worse, same, undecided };

constexpr auto names(Change /*tag*/) {
  return std::to_array<Named<Change>>({{Change::better, "better"},
                                       {Change::worse, "worse"},
                                       {Change::same, "same"},
                                       {Change::undecided, "undecided"}});
}

struct Criterion {
  double confidence = 0;
  /// The smallest change that matters, as a share.
  double threshold = 0;
  bool higher_is_better = false;
};

Change decide(const RatioEstimate& estimate, const Criterion& criterion);

/// The fewest runs of each side, up to `most`, that would decide the comparison if the estimate and the noise
/// stayed as they are.
std::optional<int> runs_to_decide(const RatioEstimate& estimate, const Criterion& criterion, int most);

/// The order of the sides, round by round. Within every `sides` rounds each side takes each place once.
/// A seed gives the same order with any standard library.
class BalancedOrder {
 public:
  BalancedOrder(int sides, std::uint32_t seed) : sides_(sides), random_(seed) {}

  std::vector<int> next();

 private:
  std::vector<int> shuffled();

  int sides_;
  std::mt19937 random_;
  /// The rounds of one Latin square are rotations of its first row.
  std::vector<int> first_row_;
  std::vector<int> rotations_left_;
};

}  // namespace gputare
