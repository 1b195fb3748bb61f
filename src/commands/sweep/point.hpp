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
  /// Half of the confidence interval. A single run gives none.
  std::optional<double> margin;
  /// Whether every run's value was positive, as a time or an energy is. The interval then stops at zero.
  bool is_positive = false;

  [[nodiscard]] std::optional<Interval> interval() const;
};

/// The runs at one setting. A value is missing unless every run that counts has it.
struct Point {
  std::optional<double> setting;
  /// The runs that count, in the order in which they ran.
  std::vector<PointRun> trials;
  std::vector<PointRun> disturbed;

  /// The point has sagged if any one of its runs has.
  Hold hold = Hold::unverified;
  Limiter limiter = Limiter::none;
  int sagged_runs = 0;

  std::optional<Megahertz> clock;
  std::optional<Celsius> temperature;
  /// These are in seconds, watts and joules.
  std::optional<Estimate> time;
  std::optional<Estimate> power;
  std::optional<Estimate> energy;
  std::map<std::string, Estimate> metrics;

  [[nodiscard]] std::optional<Estimate> metric(const std::string& name) const;
};

/// Groups the runs into points, in order of their settings.
std::vector<Point> points_of(std::span<const PointRun> trials, Ratio confidence);

}  // namespace gputare::sweep
