#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

namespace gputare {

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
  std::ranges::sort(values);
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

}  // namespace gputare
