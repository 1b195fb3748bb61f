#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

namespace gputare {

/// A running weighted mean.
class Mean {
 public:
  void add(double value, double weight) {
    sum_ += value * weight;
    weight_ += weight;
  }

  [[nodiscard]] std::optional<double> value() const {
    if (!(weight_ > 0)) return std::nullopt;
    return sum_ / weight_;
  }

 private:
  double sum_ = 0;
  double weight_ = 0;
};

/// A running mean and variance, by Welford's method.
struct Moments {
  double count = 0;
  double mean = 0;
  /// The sum of the squared distances from the mean.
  double squares = 0;

  void add(double value) {
    const double step = value - mean;
    mean += step / ++count;
    squares += step * (value - mean);
  }
  /// The sample variance, which needs at least two values.
  [[nodiscard]] double variance() const { return squares / (count - 1); }
};

inline Moments moments_of(std::span<const double> values) {
  Moments moments;
  for (const double value : values) moments.add(value);
  return moments;
}

/// `values` must not be empty.
inline double median_of(std::vector<double> values) {
  const auto upper = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, upper);
  return values.size() % 2 == 1 ? *upper : std::midpoint(*std::max_element(values.begin(), upper), *upper);
}

/// The standard deviation of normal noise, over the median of its distances from the mean.
constexpr double deviations_per_median_distance = 1.4826;

/// The moments of some logarithms, but for those that lie further from the others than normal noise would put
/// one in a thousand samples of this size.
Moments moments_without_spikes(std::span<const double> values);

/// Weighted quantiles of whole numbers from 0 to `largest`, in 2 KiB. Other values are rounded, and clamped
/// to that range. Past `most_values` different ones, the two closest count as one; the least and the greatest
/// stay exact.
class Histogram {
 public:
  static constexpr int largest = 20'000;
  static constexpr std::size_t most_values = 127;

  void add(double value, double weight) {
    if (std::isnan(value) || !(weight > 0)) return;
    // This rounds as lround does, which is a call into the library.
    const int whole = (static_cast<int>(2 * std::clamp<double>(value, 0, largest)) + 1) / 2;
    total_ += weight;
    const std::size_t place = places_[static_cast<std::size_t>(whole) % places_.size()];
    if (place >= bins_.size() || bins_[place].value != whole) return search_and_add(whole, weight);
    bins_[place].weight += weight;
  }

  /// The least value with at least `share` of the weight at or below it. An empty histogram has none.
  [[nodiscard]] std::optional<double> quantile(double share) const;
  [[nodiscard]] std::optional<double> median() const { return quantile(0.5); }
  [[nodiscard]] bool empty() const { return bins_.empty(); }

 private:
  struct Bin {
    int value;
    double weight;
  };

  void search_and_add(int value, double weight);
  void join_closest();

  /// The bins are sorted by value.
  std::vector<Bin> bins_;
  /// Where in `bins_` a value was found last, by its remainder. That saves a search for nearly every sample.
  std::array<unsigned char, 32> places_{};
  /// The distance between the closest two inner bins, as of the last join.
  int least_gap_ = 0;
  double total_ = 0;
};

/// The quantile of Student's t distribution. It needs 0 < `p` < 1 and `freedom` > 0.
double t_quantile(double p, double freedom);

}  // namespace gputare
