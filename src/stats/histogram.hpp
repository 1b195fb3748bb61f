#pragma once

#include <map>
#include <optional>

namespace gputare {

/// Weighted quantiles of whole numbers from 0 to `largest`, in memory that the count of values does not
/// affect. Other values are rounded, and clamped to that range.
class Histogram {
 public:
  static constexpr int largest = 20'000;

  void add(double value, double weight);

  /// The least value with at least `share` of the weight at or below it. Nothing if there is no value.
  [[nodiscard]] std::optional<double> quantile(double share) const;
  [[nodiscard]] std::optional<double> median() const { return quantile(0.5); }
  [[nodiscard]] bool empty() const { return weights_.empty(); }

 private:
  std::map<int, double> weights_;
  double total_ = 0;
};

}  // namespace gputare
