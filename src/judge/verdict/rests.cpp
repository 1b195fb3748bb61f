#include "judge/verdict/rests.hpp"

#include <algorithm>
#include <set>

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

Coverage::Activity Rests::add(const Tick& tick, const Coverage::Pace& pace) {
  const Sample& sample = tick.sample;
  const bool rests = is_resting(tick, gpu_);
  // The roster is filled only once CMD has started.
  if (last_ && tick.period != Period::before && gpu_.run.lifetime.period(last_->at) == Period::before)
    note_pids(/*only_opening=*/true);
  Coverage::Activity activity{.may_have_worked = !last_ || !last_->rests || !rests};
  const bool is_late = last_ && (tick.at - last_->at > pace.patience || pace.is_stall(tick.at - last_->at));
  if (is_late && !activity.may_have_worked) {
    activity.may_have_worked = counters_moved(tick);
    if (!activity.may_have_worked && has_the_noted_pids()) activity.rest = Span{last_->at, tick.at};
  } else if (!activity.may_have_worked && sample.power_capped_time && last_->power_capped_time) {
    cap_counter_drifts_ = cap_counter_drifts_ || *sample.power_capped_time > *last_->power_capped_time;
  }
  const bool hung = sample.driver_time.value_or(0s) > gpu_.thresholds().late_sample_time;
  if (sample.process_count && (!hung || is_late)) note_pids(/*only_opening=*/false);

  if (!last_) last_ = Earlier{};
  last_->at = tick.at;
  last_->rests = rests;
  // The counters matter only for a rest that begins with this sample.
  if (rests)
    *last_ = {tick.at,
              rests,
              sample.power,
              sample.energy,
              sample.thermal_time,
              sample.power_brake_time,
              sample.power_capped_time};
  return activity;
}

bool Rests::counters_moved(const Tick& tick) const {
  const Sample& now = tick.sample;
  const auto moved = [&](const Reading<Seconds>& before, const Reading<Seconds>& after) {
    return before && (!after || *after < *before || *after - *before >= gpu_.thresholds().throttled_time);
  };
  if (moved(last_->thermal_time, now.thermal_time) || moved(last_->power_brake_time, now.power_brake_time))
    return true;
  if (!cap_counter_drifts_ && moved(last_->power_capped_time, now.power_capped_time)) return true;
  if (!now.energy || !last_->energy || !now.power || !last_->power) return false;
  const Seconds time = tick.at - last_->at + energy_counter_step;
  const Joules most{std::max(*now.power, *last_->power).value * most_resting_power * time.count()};
  return *now.energy < *last_->energy || *now.energy - *last_->energy > most;
}

void Rests::note_pids(bool only_opening) {
  pids_.clear();
  for (const RosterEntry& entry : gpu_.roster.occupants())
    if (entry.predates_command || !only_opening) pids_.push_back(entry.process.driver_pid);
}

bool Rests::has_the_noted_pids() const {
  std::set<int> pids;
  for (const RosterEntry& entry : gpu_.roster.occupants()) pids.insert(entry.process.driver_pid);
  return pids == std::set<int>{pids_.begin(), pids_.end()};
}

}  // namespace gputare
