#include "commands/sweep/point.hpp"

#include <algorithm>
#include <cmath>

#include "base/stats/statistics.hpp"
#include "record/model/telemetry_fields.hpp"

namespace gputare::sweep {
namespace {

std::optional<Estimate> estimate_of(const std::vector<double>& values, std::size_t runs, Ratio confidence) {
  if (values.empty() || values.size() != runs) return std::nullopt;
  const Moments moments = moments_of(values);
  if (!std::isfinite(moments.mean)) return std::nullopt;
  Estimate estimate{.mean = moments.mean, .is_positive = std::ranges::min(values) > 0};
  if (runs > 1)
    estimate.margin = t_quantile((1 + confidence.value) / 2, moments.count - 1) *
                      std::sqrt(moments.variance() / moments.count);
  return estimate;
}

void estimate_metrics(Point& point, Ratio confidence) {
  const auto over_runs = [&](auto PointRun::* member) {
    std::vector<double> values;
    for (const PointRun& trial : point.trials)
      if (const auto& value = trial.*member) values.push_back(to_number(*value));
    return estimate_of(values, point.trials.size(), confidence);
  };
  point.time = over_runs(&PointRun::time);
  point.power = over_runs(&PointRun::power);
  point.energy = over_runs(&PointRun::energy);
  if (const auto clock = over_runs(&PointRun::clock)) point.clock = Megahertz{clock->mean};

  std::map<std::string, std::vector<double>> by_name;
  for (const PointRun& trial : point.trials)
    for (const Metric& metric : trial.metrics)
      if (metric.value) by_name[metric.name].push_back(*metric.value);
  for (const auto& [name, values] : by_name)
    if (const auto estimate = estimate_of(values, point.trials.size(), confidence))
      point.metrics.emplace(name, *estimate);
}

void settle_conditions(Point& point) {
  for (const PointRun& trial : point.trials) {
    point.temperature = std::max(point.temperature, trial.temperature);
    if (point.limiter == Limiter::none) point.limiter = trial.limiter;
    if (trial.hold == Hold::held) point.hold = Hold::held;
    if (trial.hold == Hold::sagged) ++point.sagged_runs;
  }
  if (point.sagged_runs > 0) point.hold = Hold::sagged;
}

}  // namespace

std::optional<Estimate::Interval> Estimate::interval() const {
  if (!margin) return std::nullopt;
  return Interval{is_positive ? std::max(mean - *margin, 0.0) : mean - *margin, mean + *margin};
}

std::optional<Estimate> Point::metric(const std::string& name) const {
  const auto found = metrics.find(name);
  return found == metrics.end() ? std::nullopt : std::optional{found->second};
}

std::vector<Point> points_of(std::span<const PointRun> trials, Ratio confidence) {
  std::map<std::optional<double>, Point> by_setting;
  for (const PointRun& trial : trials) {
    Point& point = by_setting[trial.setting];
    point.setting = trial.setting;
    (trial.counts() ? point.trials : point.disturbed).push_back(trial);
  }
  std::vector<Point> points;
  points.reserve(by_setting.size());
  for (auto& [setting, point] : by_setting) {
    estimate_metrics(point, confidence);
    settle_conditions(point);
    points.push_back(std::move(point));
  }
  std::ranges::sort(points, {}, [](const Point& point) {
    return point.setting.value_or(point.clock.value_or(Megahertz{0}).value);
  });
  return points;
}

}  // namespace gputare::sweep
