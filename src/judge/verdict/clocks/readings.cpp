#include "judge/verdict/clocks/readings.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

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

ClockReading::ClockReading(const Tick& tick, Megahertz value)
    : at(tick.at),
      clock(value),
      shows_work(tick.shows_work),
      is_idle(tick.has_reason(ThrottleReasons::idle)),
      busy(tick.busy),
      fully_busy(tick.fully_busy) {
  if (tick.sample.busy) load.emplace(*tick.sample.busy);
}

Readings::Readings(const GpuContext& gpu, Sink sink)
    : gpu_(gpu),
      sink_(std::move(sink)),
      reach_(std::clamp<Seconds>(gpu.thresholds().busy_edge, 0s, longest_reach)),
      steady_edge_(gpu.info.vendor == Vendor::nvidia ? std::min(gpu.thresholds().steady_edge, reach_)
                                                     : reach_) {}

void Readings::add(const Tick& tick, const Reading<Megahertz>& clock) {
  const Sample& sample = tick.sample;
  if (tick.period != Period::during || !clock || (!sample.busy && !tick.shows_work)) return;
  const Window& window = gpu_.run.window;
  const Seconds weight = !window.is_a_part() || speaks_for_part(tick, window) ? tick.weight : 0s;
  const Seconds length = max_time(tick.weight, min_time(tick.at - tick.since, 2 * gpu_.node.interval));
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
  const Megahertz spoken_for =
      is_of_the_moment || kept_.empty() ? *clock : std::max(*clock, kept_.back().clock);
  if (kept_.size() == kept_.capacity()) make_room();
  ClockReading& reading = kept_.emplace_back(tick, *clock);
  reading.length = length;
  reading.weight = weight;
  reading.cause = cause;
  reading.names_power_limit = sample.throttle_reasons && (is_nvidia ? !has_some_reasons : !gpu_.power_limit);
  reading.power = sample.power.value_or(gpu_.power_limit.value_or(Watts{0}));
  reading.clock_spoken_for = spoken_for;
  while (tick.at - kept_[next_].at > reach_) release();
}

void Readings::forget_far_neighbours() {
  while (next_ > oldest_ + 1 && next_ < kept_.size() && kept_[next_].at - kept_[oldest_ + 1].at >= reach_)
    ++oldest_;
}

[[gnu::noinline]] void Readings::make_room() {
  forget_far_neighbours();
  if (oldest_ < kept_.size() / 8) return;
  kept_.erase(kept_.begin(), kept_.begin() + static_cast<std::ptrdiff_t>(oldest_));
  next_ -= std::exchange(oldest_, 0);
}

void Readings::flush() {
  while (next_ < kept_.size()) release();
}

/// For how long the state lasts on both sides of the reading being released. It is `Seconds::min()` unless
/// that reading and both of its neighbours are in that state.
template <bool ClockReading::* State>
Seconds Readings::follow(Streak& streak, const ClockReading& reading, const ClockReading* previous) const {
  if (!(reading.*State)) return Seconds::min();
  const bool is_first = previous == nullptr || !(previous->*State);
  if (is_first) streak.first = reading.at;
  const ClockReading* last = &reading + (streak.ahead > 0 ? streak.ahead - 1 : 0);
  while (last != &kept_.back() && last[1].*State) ++last;
  streak.ahead = static_cast<std::size_t>(last - &reading);
  if (is_first || last == &reading) return Seconds::min();
  return min_time(reading.at - streak.first, last->at - reading.at);
}

/// Gives the reading the cause and the highest power of the readings nearby whose clock is as low as its own.
[[gnu::noinline]] void Readings::consult_neighbours(ClockReading& reading) {
  forget_far_neighbours();
  // In a slow log, the next reading on each side speaks for this one however far away it is.
  const Seconds before = next_ > oldest_ ? reading.at - kept_[next_ - 1].at : 0s;
  const Seconds after = next_ + 1 < kept_.size() ? kept_[next_ + 1].at - reading.at : 0s;
  const Seconds furthest = max_time(1.5 * reach_, max_time(before, after));
  std::span nearby = std::span{kept_}.subspan(oldest_);
  while (reading.at - nearby.front().at > furthest) nearby = nearby.subspan(1);
  while (nearby.back().at - reading.at > furthest) nearby = nearby.first(nearby.size() - 1);

  const Megahertz as_low = reading.clock * (1 + gpu_.thresholds().clock_move.value);
  double power = reading.power.value;
  for (const ClockReading& other : nearby) {
    // This is minus infinity for a higher clock. A branch would often be mispredicted, since a capped clock
    // hunts.
    const double bound =
        std::copysign(std::numeric_limits<double>::infinity(), (as_low - other.clock_spoken_for).value);
    power = std::max(power, std::min(other.power.value, bound));
  }
  reading.power = Watts{power};

  // The bare hardware-slowdown bit also shows for a moment when the clock changes, so it speaks for no other
  // reading.
  const auto witness = std::ranges::find_if(nearby, [&](const ClockReading& other) {
    return other.cause != SagCause::none_given && other.cause != SagCause::hardware_slowdown &&
           other.shows_work && other.clock_spoken_for <= as_low;
  });
  if (witness != nearby.end()) reading.cause = witness->cause;
}

void Readings::release() {
  const Thresholds& thresholds = gpu_.thresholds();
  // The neighbours must see a reading's own cause and power, so those two are put back afterwards.
  ClockReading& reading = kept_[next_];
  const SagCause own_cause = reading.cause;
  const Watts own_power = reading.power;
  const ClockReading* const previous = next_ > 0 ? &reading - 1 : nullptr;
  const Seconds busy_around = follow<&ClockReading::busy>(busy_, reading, previous);
  reading.steady = follow<&ClockReading::fully_busy>(fully_busy_, reading, previous) >= steady_edge_ - 1ms;
  reading.long_busy = busy_around >= reach_ - 1ms;
  reading.amid_work = busy_around >= 0s;
  reading.around = {previous != nullptr ? previous->at : reading.at - reading.length,
                    &reading != &kept_.back() ? kept_[next_ + 1].at : reading.at + gpu_.node.interval};
  reading.power_rose =
      previous != nullptr && previous->power < reading.power * thresholds.at_power_limit.value;
  // The neighbours are asked only to explain a clock for which the driver gave no reason.
  if (reading.cause == SagCause::none_given) consult_neighbours(reading);
  sink_(reading);
  reading.cause = own_cause;
  reading.power = own_power;

  ++next_;
}

}  // namespace gputare::clocks
