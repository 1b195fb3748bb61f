#include "judge/verdict/tick_reader.hpp"

#include <algorithm>
#include <set>

#include "record/model/sample.hpp"

namespace gputare {
namespace {

/// A sample that took longer than this was stuck, which does not excuse a slower pace.
constexpr Seconds longest_slow_tick = 500ms;
/// A regular sample comes no sooner than this share of an interval after the last, unless that one was late.
constexpr double earliest_regular_sample = 0.98;
/// An H100 idles at 345 MHz, and a GeForce at 210 however high its top clock is.
constexpr Megahertz highest_idle_clock{450};

/// How much more than its power at rest a resting GPU's energy counter may show.
constexpr double most_resting_power = 1.25;
/// NVIDIA's energy counter moves only this often.
constexpr Seconds energy_counter_step = 100ms;

}  // namespace

void TickReader::read(Tick& tick) {
  const Window& window = gpu_.run.window;
  const Sample& sample = tick.sample;
  const Moment at = tick.at;
  tick.since = last_at_.value_or(at);
  tick.is_extra = gpu_.run.phases.has_a_mark_by(at) && tick.period == Period::during &&
                  !sample.process_count.is(Missing::not_read) &&
                  at - tick.since < min_time(gpu_.node.interval, list_interval) * earliest_regular_sample;
  if (!tick.is_extra) {
    tick.weight =
        min_time(window.overlap({tick.since, at}), 2 * max_time(gpu_.node.interval, slowed_period_));
    last_at_ = at;
  }
  const Seconds took = sample.driver_time.value_or(0s);
  slowed_period_ = took <= longest_slow_tick ? back_off(took) : 0s;
  if (sample_pace_.period.count() != max_time(gpu_.node.interval, slowed_period_).count())
    sample_pace_ = pace(Needed::busy);
  if (!sample.process_count.is(Missing::not_read)) list_was_read_ = sample.process_count.has_value();

  // Idle GPUs have been seen to read 100%, and utilization stays up for a while after the work.
  const bool may_work = !tick.has_reason(ThrottleReasons::idle) && !is_vacant(sample);
  tick.busy = may_work && sample.busy && *sample.busy >= gpu_.thresholds().busy;
  tick.fully_busy = may_work && sample.busy && *sample.busy >= gpu_.thresholds().fully_busy;
  shows_idleness_ = shows_idleness_ || tick.has_reason(ThrottleReasons::idle);
  if (tick.period == Period::before)
    rests_on_its_lock_ = gpu_.lock() && sample.clock && sample.busy &&
                         *sample.busy <= gpu_.thresholds().working &&
                         *sample.clock >= *gpu_.lock() - gpu_.tolerance(*gpu_.lock());
  tick.shows_work = (tick.busy || (may_work && has_light_load(sample))) && !may_idle_unsaid(sample);
  tick.at_power_limit = is_at_power_limit(tick);
}

Coverage::Pace TickReader::pace(Needed reading) const {
  const Seconds period = max_time(gpu_.node.interval, slowed_period_);
  // A logging loop runs late now and then, and its times may be cut to whole seconds. So a log has stalled
  // only if it lacks two rows.
  const Seconds stall = max_time(gpu_.thresholds().stall_time, gpu_.run.header.log ? 1.5 * period : 0s);
  if (reading != Needed::processes)
    return {period, max_time(2 * period, gpu_.thresholds().late_sample_time), stall};
  const Seconds list_period = max_time(period, gpu_.node.list_interval);
  return {list_period, 2 * max_time(list_period, longest_back_off), stall};
}

/// Whether no process is listed, and the memory is at its idle level.
bool TickReader::is_vacant(const Sample& sample) const {
  if (!gpu_.roster.processes().empty()) return false;
  if (!sample.memory_used) return list_was_read_ && gpu_.lists_are_complete();
  return list_was_read_ && *sample.memory_used < idle_memory(gpu_.info);
}

// An idle L40S has been seen to give no reason at all. A GPU that rested on its lock does not idle below it.
bool TickReader::may_idle_unsaid(const Sample& sample) const {
  return gpu_.info.vendor == Vendor::nvidia && !shows_idleness_ && !rests_on_its_lock_ && sample.clock &&
         gpu_.info.top_clock &&
         *sample.clock <=
             std::min(*gpu_.info.top_clock * gpu_.thresholds().idle_clock.value, highest_idle_clock);
}

bool TickReader::has_light_load(const Sample& sample) const {
  const auto processes = gpu_.roster.processes();
  const bool has_program =
      std::ranges::any_of(processes, [](const RosterEntry& each) { return each.owner != Owner::desktop; });
  // Under MIG there is no utilization, so a program's presence has to do.
  if (!sample.busy) return sample.busy.is(Missing::not_supported) && has_program;
  return *sample.busy > gpu_.thresholds().working && (has_program || processes.empty());
}

bool TickReader::is_at_power_limit(const Tick& tick) {
  const Sample& sample = tick.sample;
  const Thresholds& thresholds = gpu_.thresholds();
  const auto step = capped_time_.step(tick.at, tick.period, sample.power_capped_time);
  if (tick.has_reason(ThrottleReasons::power_cap)) return true;

  // NVIDIA's counter grows on GPUs that nothing holds back, so it needs the clock and the power to agree.
  std::optional<Ratio> load;
  if (sample.power && gpu_.power_limit) load = Ratio{*sample.power / *gpu_.power_limit};
  const bool was_counted = step && step->growth > step->span.length() * thresholds.power_counter_share.value;
  const Ratio agreeing_load = sample.throttle_reasons && gpu_.info.vendor == Vendor::nvidia
                                  ? thresholds.at_power_limit
                                  : thresholds.near_power_limit;
  const bool looks_capped = was_counted ? !load || *load >= agreeing_load
                                        : !sample.throttle_reasons && load >= thresholds.at_power_limit;
  if (!looks_capped || !sample.clock) return false;
  if (!gpu_.lock() && gpu_.settings().named_clock == NamedClock::base) return false;
  const auto target = gpu_.lock() ? Reading<Megahertz>{*gpu_.lock()} : gpu_.info.top_clock;
  return target ? *target - *sample.clock > gpu_.tolerance(*target) : load >= thresholds.at_power_limit;
}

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
  const auto is_late = [&] {
    return last_ && (tick.at - last_->at > pace.patience || pace.is_stall(tick.at - last_->at));
  };
  if (!activity.may_have_worked && is_late()) {
    activity.may_have_worked = counters_moved(tick);
    if (!activity.may_have_worked && has_the_noted_pids()) activity.rest = Span{last_->at, tick.at};
  } else if (!activity.may_have_worked && sample.power_capped_time && last_->power_capped_time) {
    cap_counter_drifts_ = cap_counter_drifts_ || *sample.power_capped_time > *last_->power_capped_time;
  }
  if (sample.process_count) {
    const bool hung = sample.driver_time.value_or(0s) > gpu_.thresholds().late_sample_time;
    if (!hung || is_late()) note_pids(/*only_opening=*/false);
  }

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
  for (const RosterEntry& entry : gpu_.roster.processes())
    if (entry.predates_command || !only_opening) pids_.push_back(entry.process.driver_pid);
}

[[gnu::noinline]] bool Rests::has_the_noted_pids() const {
  std::set<int> pids;
  for (const RosterEntry& entry : gpu_.roster.processes()) pids.insert(entry.process.driver_pid);
  return pids == std::set<int>{pids_.begin(), pids_.end()};
}

}  // namespace gputare
