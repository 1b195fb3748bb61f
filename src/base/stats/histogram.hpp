#pragma once

#include <optional>
#include <vector>

namespace gputare {

/// Weighted quantiles of whole numbers from 0 to `largest`, in 2 KiB. Other values are rounded, and clamped
/// to that range. Past `most_values` different ones, the two closest count as one; the least and the greatest
/// stay exact.
class Histogram {
 public:
  static constexpr int largest = 20'000;
  static constexpr std::size_t most_values = 127;

  void add(double value, double weight);

  /// The least value with at least `share` of the weight at or below it. An empty histogram has none.
  [[nodiscard]] std::optional<double> quantile(double share) const;
  [[nodiscard]] std::optional<double> median() const { return quantile(0.5); }
  [[nodiscard]] bool empty() const { return bins_.empty(); }

 private:
  struct Bin {
    int value;
    double weight;
  };

  void join_closest();

  /// The bins are sorted by value.
  std::vector<Bin> bins_;
  double total_ = 0;
};

}  // namespace gputare
