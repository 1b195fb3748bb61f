#pragma once

#include <optional>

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

}  // namespace gputare
