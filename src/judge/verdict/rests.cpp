#include "judge/verdict/rests.hpp"

#include <algorithm>

namespace gputare {
namespace {

/// How much more than its power at rest a resting GPU's energy counter may show.
constexpr double most_resting_power = 1.25;
/// NVIDIA's energy counter moves only this often.
constexpr Seconds energy_counter_step = 100ms;

}  // namespace

bool Rests::is_resting(const Tick& tick, const GpuContext& gpu) {
  const Reading<Ratio>& busy = tick.sample.busy;
  if (!busy) return busy.is(Missing::asleep);
  return *busy <= gpu.run.policy.gate.max_busy || tick.has_reason(ThrottleReasons::idle);
}

Coverage::Activity Rests::add(const Tick& tick, Coverage::Pace pace) {
  const Sample& sample = tick.sample;
  const Look now{tick.at,
                 is_resting(tick, gpu_),
                 sample.power,
                 sample.energy,
                 sample.thermal_time,
                 sample.power_brake_time,
                 sample.power_capped_time};
  if (last_ && tick.period != Period::before && gpu_.run.lifetime.period(last_->at) == Period::before)
    pids_ = opening_pids();
  Coverage::Activity activity{.may_have_worked = !last_ || !last_->rests || !now.rests};
  const bool is_late = last_ && (now.at - last_->at > pace.patience || pace.is_stall(now.at - last_->at));
  if (is_late && !activity.may_have_worked) {
    activity.may_have_worked = counters_moved(now);
    if (!activity.may_have_worked && pids() == pids_) activity.rest = Span{last_->at, now.at};
  } else if (last_ && now.power_capped_time && last_->power_capped_time) {
    cap_counter_drifts_ = cap_counter_drifts_ ||
                          (!activity.may_have_worked && *now.power_capped_time > *last_->power_capped_time);
  }
  const bool hung = sample.driver_time.value_or(0s) > gpu_.thresholds().late_sample_time;
  if (sample.process_count && (!hung || is_late)) pids_ = pids();
  last_ = now;
  return activity;
}

bool Rests::counters_moved(const Look& now) const {
  const auto moved = [&](Reading<Seconds> Look::* counter) {
    const Reading<Seconds>& before = *last_.*counter;
    const Reading<Seconds>& after = now.*counter;
    return before && (!after || *after < *before || *after - *before >= gpu_.thresholds().throttled_time);
  };
  if (moved(&Look::thermal_time) || moved(&Look::power_brake_time)) return true;
  if (!cap_counter_drifts_ && moved(&Look::power_capped_time)) return true;
  if (!now.energy || !last_->energy || !now.power || !last_->power) return false;
  const Seconds time = now.at - last_->at + energy_counter_step;
  const Joules most{std::max(*now.power, *last_->power).value * most_resting_power * time.count()};
  return *now.energy < *last_->energy || *now.energy - *last_->energy > most;
}

// The roster is filled only once CMD has started.
std::set<int> Rests::opening_pids() const {
  std::set<int> pids;
  for (const RosterEntry& entry : gpu_.roster.occupants())
    if (entry.predates_command) pids.insert(entry.process.driver_pid);
  return pids;
}

std::set<int> Rests::pids() const {
  std::set<int> pids;
  for (const RosterEntry& entry : gpu_.roster.occupants()) pids.insert(entry.process.driver_pid);
  return pids;
}

}  // namespace gputare
