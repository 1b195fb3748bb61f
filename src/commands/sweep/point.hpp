#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "record/model/summary.hpp"

namespace gputare::sweep {

/// What a sweep varies.
enum class Axis { clock, power_limit };

constexpr auto names(Axis /*tag*/) {
  return std::to_array<Named<Axis>>({{Axis::clock, "clock"}, {Axis::power_limit, "power-limit"}});
}

/// Whether the GPUs ran at their lock, best first.
enum class ClockStatus { held, unverified, sagged };

/// What kept a clock down. It is part of the result, since the setting brings it about.
enum class Limiter { none, power, heat, unnamed };

constexpr auto names(Limiter /*tag*/) {
  return std::to_array<Named<Limiter>>({{Limiter::none, "none"},
                                        {Limiter::power, "power"},
                                        {Limiter::heat, "heat"},
                                        {Limiter::unnamed, "unnamed"}});
}

/// One run whose command succeeded, as a sweep sees it.
struct PointRun {
  /// The swept setting as it was made, in MHz or W. A base clock may have no number.
  std::optional<double> setting;
  /// The median busy clock of the slowest GPU that worked, since that one sets the pace.
  std::optional<Megahertz> clock;
  ClockStatus hold = ClockStatus::unverified;
  Limiter limiter = Limiter::none;
  bool used_gpu = false;

  /// The verdict by all findings except those that the setting explains. A contaminated run is not counted.
  Verdict verdict = Verdict::inconclusive;
  /// The finding behind that verdict, as "RULE: MESSAGE".
  std::string objection;
  std::optional<Error> hidden_processes;

  std::optional<Seconds> time;
  std::optional<Joules> energy;
  std::optional<Watts> power;
  std::optional<Celsius> temperature;
  std::vector<Metric> metrics;
  bool accepts_unfinished_work = false;
  std::string record;

  [[nodiscard]] bool counts() const { return verdict != Verdict::contaminated; }
};

/// Reduces a run's summary to what a sweep needs. `locks` give the setting where the summary has no GPUs.
PointRun trial_of(const Summary& run, Axis axis, std::span<const AppliedLock> locks = {});

/// "1410 MHz", "base", "300 W".
std::string setting_text(std::optional<double> setting, Axis axis);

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
struct SweepPoint {
  std::optional<double> setting;
  /// The runs that count, in the order in which they ran.
  std::vector<PointRun> trials;
  std::vector<PointRun> disturbed;

  /// The point has sagged if any one of its runs has.
  ClockStatus hold = ClockStatus::unverified;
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
std::vector<SweepPoint> points_of(std::span<const PointRun> trials, Ratio confidence);

}  // namespace gputare::sweep
