#pragma once

#include <cmath>

namespace gputare::sim {

/// A running total that a sensor publishes only once a period. A period of 0 publishes at once.
class Meter {
 public:
  Meter() = default;
  explicit Meter(double period) : period_(period) {}

  /// Adds a stretch of time at a constant rate.
  void add(double rate, double from, double to) {
    const auto total_at = [&](double time) { return total_ + rate * (time - from); };
    if (period_ > 0) {
      const double first = std::floor(from / period_);
      const double last = std::floor(to / period_);
      if (last > first) {
        previous_ = last > first + 1 ? total_at((last - 1) * period_) : latched_;
        latched_ = total_at(last * period_);
      }
    }
    total_ = total_at(to);
    rate_ = rate;
  }

  /// Starts as if `rate` had held for ever and added up to `total`.
  void prime(double total, double rate) {
    total_ = latched_ = total;
    previous_ = total - rate * period_;
    rate_ = rate;
  }

  double total() const { return total_; }
  double published_total() const { return period_ > 0 ? latched_ : total_; }
  /// The mean over the last whole period.
  double published_rate() const { return period_ > 0 ? (latched_ - previous_) / period_ : rate_; }

 private:
  double period_ = 0;
  double total_ = 0;
  double latched_ = 0;
  double previous_ = 0;
  double rate_ = 0;
};

}  // namespace gputare::sim
