#include "stats/histogram.hpp"

#include <algorithm>
#include <cmath>

namespace gputare {

void Histogram::add(double value, double weight) {
  if (std::isnan(value) || !(weight > 0)) return;
  weights_[static_cast<int>(std::lround(std::clamp<double>(value, 0, largest)))] += weight;
  total_ += weight;
}

std::optional<double> Histogram::quantile(double share) const {
  if (weights_.empty()) return std::nullopt;
  double below = 0;
  for (const auto& [value, weight] : weights_) {
    below += weight;
    if (share < 1 && below >= share * total_) return value;
  }
  return weights_.rbegin()->first;
}

}  // namespace gputare
