#include "commands/sweep/point.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/quantity_text.hpp"
#include "base/stats/statistics.hpp"
#include "judge/verdict/conclusion.hpp"
#include "record/model/telemetry_fields.hpp"

namespace gputare::sweep {
namespace {

// A rule may be turned off, and a clock this far under its lock has not held, whatever the findings say.
constexpr double plain_sag = 0.05;

bool has_rule(const Summary& run, RuleId rule) {
  return std::ranges::count(run.findings, rule, &Finding::rule) > 0;
}

/// Gives `none` for a finding that comes from outside the setting, such as a power brake or a foreign
/// process.
Limiter limiter_in(const Finding& finding) {
  if (finding.rule == RuleId::power_capped || finding.sag == SagCause::power_limit) return Limiter::power;
  if (finding.sag == SagCause::heat) return Limiter::heat;
  // A GeForce stops at its voltage limit, and an AMD GPU anywhere under its ceiling, without saying so.
  return finding.sag == SagCause::none_given ? Limiter::unnamed : Limiter::none;
}

void weigh_findings(const Summary& run, PointRun& trial) {
  trial.verdict = Verdict::clean;
  for (const Finding& finding : run.findings) {
    if (const Limiter limiter = limiter_in(finding); limiter != Limiter::none) {
      if (trial.limiter == Limiter::none || trial.limiter == Limiter::unnamed || limiter == Limiter::heat)
        trial.limiter = limiter;
    } else if (finding.effect > Effect::note && trial.objection.empty()) {
      trial.verdict = finding.effect == Effect::contaminated ? Verdict::contaminated : Verdict::inconclusive;
      trial.objection = fmt::format("{}: {}", name_of(finding.rule), finding.message);
    }
  }
}

bool fell_below_lock(const GpuSummary& gpu, const std::optional<Megahertz>& clock, double share) {
  return gpu.lock && clock && *clock < *gpu.lock * (1 - share);
}

ClockStatus hold_of(const Summary& run, const PointRun& trial) {
  if (!trial.used_gpu || !trial.clock) return ClockStatus::unverified;
  // Where the power limit is meant to act, only a note reports it, and that note appears even if the clock
  // did not give way.
  const bool only_touched_limit = trial.limiter == Limiter::power && !has_rule(run, RuleId::clock_off_lock) &&
                                  std::ranges::none_of(run.gpus, [](const GpuSummary& gpu) {
                                    return gpu.busy_time > 0s && fell_below_lock(gpu, gpu.clock_min, 0.005);
                                  });
  if (trial.limiter != Limiter::none && !only_touched_limit) return ClockStatus::sagged;
  const auto is_verified = [&](const GpuSummary& gpu) {
    return gpu.busy_time > 0s && std::ranges::none_of(run.findings, [&](const Finding& finding) {
             return finding.rule == RuleId::lock_unverified && finding.gpu == gpu.info.uuid;
           });
  };
  if (std::ranges::none_of(run.gpus, is_verified)) return ClockStatus::unverified;
  const bool sagged = std::ranges::any_of(run.gpus, [&](const GpuSummary& gpu) {
    return is_verified(gpu) && fell_below_lock(gpu, gpu.clock_median, plain_sag);
  });
  return sagged ? ClockStatus::sagged : ClockStatus::held;
}

template <class T>
void keep_least(std::optional<T>& least, const std::optional<T>& value) {
  if (value && (!least || *value < *least)) least = value;
}

std::optional<Watts> power_of(const Summary& run) {
  // NVIDIA's power reading is a mean over the last second, so in a short run it still shows the one before.
  if (run.energy.amount && run.duration > 0s) return Watts{run.energy.amount->value / run.duration->count()};
  Watts sum{0};
  for (const GpuSummary& gpu : run.gpus) {
    if (!gpu.power_mean) return std::nullopt;
    sum += *gpu.power_mean;
  }
  return run.gpus.empty() ? std::nullopt : std::optional{sum};
}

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

void estimate_metrics(SweepPoint& point, Ratio confidence) {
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

void settle_conditions(SweepPoint& point) {
  for (const PointRun& trial : point.trials) {
    point.temperature = std::max(point.temperature, trial.temperature);
    if (point.limiter == Limiter::none) point.limiter = trial.limiter;
    if (trial.hold == ClockStatus::held) point.hold = ClockStatus::held;
    if (trial.hold == ClockStatus::sagged) ++point.sagged_runs;
  }
  if (point.sagged_runs > 0) point.hold = ClockStatus::sagged;
}

}  // namespace

PointRun trial_of(const Summary& run, Axis axis, std::span<const AppliedLock> locks) {
  PointRun trial{.used_gpu = !has_rule(run, RuleId::gpu_unused),
                 .hidden_processes = note_on_hidden_processes(run),
                 .time = run.duration,
                 .energy = run.energy.amount,
                 .power = power_of(run),
                 .metrics = run.metrics,
                 .accepts_unfinished_work = accepts_unfinished_work(run),
                 .record = run.record};
  const auto note_setting = [&](const GpuSettings& made) {
    if (axis == Axis::clock && made.clock) keep_least(trial.setting, {made.clock->value});
    if (axis == Axis::power_limit && made.power_limit) keep_least(trial.setting, {made.power_limit->value});
  };
  if (run.gpus.empty())
    for (const AppliedLock& lock : locks) note_setting(lock.settings);
  for (const GpuSummary& gpu : run.gpus) {
    note_setting(gpu.settings);
    if (trial.used_gpu && gpu.busy_time > 0s) keep_least(trial.clock, gpu.clock_median);
    trial.temperature = std::max(trial.temperature, gpu.temperature_peak);
  }
  weigh_findings(run, trial);
  if (axis == Axis::power_limit) return trial;
  trial.hold = hold_of(run, trial);
  if (trial.hold != ClockStatus::sagged) trial.limiter = Limiter::none;
  if (trial.hold == ClockStatus::sagged && trial.limiter == Limiter::none) trial.limiter = Limiter::unnamed;
  return trial;
}

std::string setting_text(std::optional<double> setting, Axis axis) {
  if (!setting) return std::string{name_of(NamedClock::base)};
  return axis == Axis::clock ? to_text(Megahertz{*setting}) : to_text(Watts{*setting});
}

std::optional<Estimate::Interval> Estimate::interval() const {
  if (!margin) return std::nullopt;
  return Interval{is_positive ? std::max(mean - *margin, 0.0) : mean - *margin, mean + *margin};
}

std::optional<Estimate> SweepPoint::metric(const std::string& name) const {
  const auto found = metrics.find(name);
  return found == metrics.end() ? std::nullopt : std::optional{found->second};
}

std::vector<SweepPoint> points_of(std::span<const PointRun> trials, Ratio confidence) {
  std::map<std::optional<double>, SweepPoint> by_setting;
  for (const PointRun& trial : trials) {
    SweepPoint& point = by_setting[trial.setting];
    point.setting = trial.setting;
    (trial.counts() ? point.trials : point.disturbed).push_back(trial);
  }
  std::vector<SweepPoint> points;
  points.reserve(by_setting.size());
  for (auto& [setting, point] : by_setting) {
    estimate_metrics(point, confidence);
    settle_conditions(point);
    points.push_back(std::move(point));
  }
  std::ranges::sort(points, {}, [](const SweepPoint& point) {
    return point.setting.value_or(point.clock.value_or(Megahertz{0}).value);
  });
  return points;
}

}  // namespace gputare::sweep
