#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "commands/sweep/trial.hpp"

namespace gputare::sweep {

struct Estimate {
  struct Interval {
    double low;
    double high;
  };

  double mean = 0;
  /// Half of its confidence interval. One run has none.
  std::optional<double> margin;
  /// Every run's value was, as a time or an energy is. Its interval then stops at zero.
  bool is_positive = false;

  [[nodiscard]] std::optional<Interval> interval() const;
};

/// The runs at one setting. A figure is missing unless every run that counts has it.
struct Point {
  std::optional<double> setting;
  /// Those that count, in the order in which they ran.
  std::vector<PointRun> trials;
  std::vector<PointRun> disturbed;

  /// One run that sagged is enough.
  Hold hold = Hold::unverified;
  Limiter limiter = Limiter::none;
  int sagged_runs = 0;

  std::optional<Megahertz> clock;
  std::optional<Celsius> temperature;
  /// In seconds, watts and joules.
  std::optional<Estimate> time;
  std::optional<Estimate> power;
  std::optional<Estimate> energy;
  std::map<std::string, Estimate> metrics;

  [[nodiscard]] std::optional<Estimate> metric(const std::string& name) const;
};

/// In order of their settings.
std::vector<Point> points_of(std::span<const PointRun> trials, Ratio confidence);

}  // namespace gputare::sweep
