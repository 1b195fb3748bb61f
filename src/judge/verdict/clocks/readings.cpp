#include "judge/verdict/clocks/readings.hpp"

#include <algorithm>

#include "judge/verdict/part_filter.hpp"

namespace gputare::clocks {
namespace {

// These two bound the cost of a reading, however fast a log is and whatever the thresholds are.
constexpr Seconds closest_readings = 45ms;
constexpr Seconds longest_reach = 10s;

SagCause cause_of(const Tick& tick) {
  if (tick.has_reason(ThrottleReasons::thermal)) return SagCause::heat;
  if (tick.has_reason(ThrottleReasons::power_brake)) return SagCause::power_brake;
  if (tick.at_power_limit) return SagCause::power_limit;
  if (tick.has_reason(ThrottleReasons::hardware_slowdown)) return SagCause::hardware_slowdown;
  if (tick.has_reason(ThrottleReasons::sync_boost)) return SagCause::sync_boost;
  return SagCause::none_given;
}

}  // namespace

void Readings::add(const Tick& tick, const Reading<Megahertz>& clock) {
  const Sample& sample = tick.sample;
  if (tick.period != Period::during || !clock || (!sample.busy && !tick.shows_work)) return;
  const Window& window = gpu_.run.window;
  const Seconds weight = !window.is_a_part() || PartFilter::speaks_for_part(tick, window) ? tick.weight : 0s;
  const Seconds length = std::max(tick.weight, std::min(tick.at - tick.since, 2 * gpu_.node.interval));
  const SagCause cause = cause_of(tick);
  if (!kept_.empty() && tick.at - kept_.back().at < closest_readings) {
    kept_.back().length += length;
    kept_.back().weight += weight;
    if (cause != SagCause::none_given) kept_.back().cause = cause;
    return;
  }

  // AMD's firmware may not name the power limit, and its reasons come from counters.
  const bool is_nvidia = gpu_.info.vendor == Vendor::nvidia;
  const auto& log = gpu_.run.header.log;
  const bool has_some_reasons = log && log->has_some_reasons;
  const bool is_of_the_moment = is_nvidia && sample.throttle_reasons &&
                                (!tick.at_power_limit || tick.has_reason(ThrottleReasons::power_cap));
  kept_.push_back(
      {.at = tick.at,
       .length = length,
       .weight = weight,
       .clock = *clock,
       .load = sample.busy ? std::optional{*sample.busy} : std::nullopt,
       .shows_work = tick.shows_work,
       .is_idle = tick.has_reason(ThrottleReasons::idle),
       .busy = tick.busy,
       .fully_busy = tick.fully_busy,
       .cause = cause,
       .names_power_limit = sample.throttle_reasons && (is_nvidia ? !has_some_reasons : !gpu_.power_limit),
       .power = sample.power.value_or(gpu_.power_limit.value_or(Watts{0})),
       .clock_spoken_for =
           is_of_the_moment || kept_.empty() ? *clock : std::max(*clock, kept_.back().clock)});
  while (tick.at - kept_[next_].at > reach()) release();
}

void Readings::flush() {
  while (next_ < kept_.size()) release();
}

Seconds Readings::reach() const {
  return std::clamp<Seconds>(gpu_.thresholds().busy_edge, 0s, longest_reach);
}

bool Readings::holds_around(bool ClockReading::* state, Seconds edge) const {
  const auto middle = kept_.begin() + static_cast<std::ptrdiff_t>(next_);
  const auto holds_along = [&](auto from, const auto& end) {
    for (; from != end && (*from).*state; ++from)
      if (abs(from->at - middle->at) >= edge - 1ms) return true;
    return false;
  };
  return (*middle).*state && holds_along(middle + 1, kept_.end()) &&
         holds_along(std::make_reverse_iterator(middle), kept_.rend());
}

void Readings::release() {
  const Thresholds& thresholds = gpu_.thresholds();
  ClockReading reading = kept_[next_];
  const Seconds steady_edge =
      gpu_.info.vendor == Vendor::nvidia ? std::min(thresholds.steady_edge, reach()) : reach();
  reading.steady = holds_around(&ClockReading::fully_busy, steady_edge);
  reading.long_busy = holds_around(&ClockReading::busy, reach());
  reading.amid_work = holds_around(&ClockReading::busy, 0s);
  reading.power_rose = next_ > 0 && kept_[next_ - 1].power < reading.power * thresholds.at_power_limit.value;
  // In a slow log, the next reading on each side speaks for this one however far away it is.
  const Seconds before = next_ > 0 ? reading.at - kept_[next_ - 1].at : 0s;
  const Seconds after = next_ + 1 < kept_.size() ? kept_[next_ + 1].at - reading.at : 0s;
  const Seconds furthest = std::max({1.5 * reach(), before, after});
  const Megahertz as_low = reading.clock * (1 + thresholds.clock_move.value);
  for (const ClockReading& other : kept_) {
    if (other.clock_spoken_for > as_low || abs(other.at - reading.at) > furthest) continue;
    // The bare hardware-slowdown bit also shows for a moment when the clock changes, so it speaks for no
    // other reading.
    if (reading.cause == SagCause::none_given && other.shows_work &&
        other.cause != SagCause::hardware_slowdown)
      reading.cause = other.cause;
    reading.power = std::max(reading.power, other.power);
  }
  sink_(reading);

  ++next_;
  while (next_ > 1 && next_ < kept_.size() && kept_[next_].at - kept_[1].at >= reach()) {
    kept_.pop_front();
    --next_;
  }
}

}  // namespace gputare::clocks
