#include "verdict/rules/dwell.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gputare::rules {
namespace {

/// NVIDIA's GPUs idle below this share of their top clock, if they slow down at all.
constexpr double idle_share_of_top = 0.2;
/// Idle MI350X and MI355X guests have read 9 to 11%.
constexpr Ratio idle_amd_busy = percent(12);
constexpr int fewest_samples = 3;

}  // namespace

SagCause cause_of(const Tick& tick) {
  if (tick.has_reason(ThrottleReasons::thermal)) return SagCause::heat;
  if (tick.has_reason(ThrottleReasons::power_brake)) return SagCause::power_brake;
  if (tick.at_power_limit) return SagCause::power_limit;
  if (tick.has_reason(ThrottleReasons::hardware_slowdown)) return SagCause::hardware_slowdown;
  if (tick.has_reason(ThrottleReasons::sync_boost)) return SagCause::sync_boost;
  return SagCause::none_given;
}

std::optional<Dwell> Dwells::add(const Tick& tick) {
  // An idle L40S has been seen to give no reason at all.
  if (tick.place == Place::before && tick.sample.process_count == Reading<Count>{Count{0}})
    hides_idleness_ = !tick.has_reason(ThrottleReasons::idle);
  if (tick.place != Place::during || !tick.sample.clock || !is_working(tick)) return std::nullopt;

  const Dwell next{*tick.sample.clock, cause_of(tick), {tick.at, tick.at}, tick.weight, 1};
  if (const auto last = std::exchange(last_clock_, next.clock))
    peak_ = std::max(peak_.value_or(Megahertz{0}), std::min(*last, next.clock));

  // One lower sample may be of a burst's first moment.
  if (current_ && current_->samples == 1 && current_->clock < next.clock && continues(previous_, next))
    current_ = std::exchange(previous_, std::nullopt);
  if (!current_ || !continues(current_, next)) {
    previous_ = std::exchange(current_, next);
    return std::nullopt;
  }
  current_->when.last = tick.at;
  current_->time += tick.weight;
  ++current_->samples;
  const bool lasted = current_->samples >= fewest_samples && current_->time >= gpu_.thresholds().dwell_time;
  return lasted ? current_ : std::nullopt;
}

bool Dwells::continues(const std::optional<Dwell>& dwell, const Dwell& next) const {
  return dwell && (dwell->cause == SagCause::power_limit) == (next.cause == SagCause::power_limit) &&
         std::abs((next.clock - dwell->clock).value) <= gpu_.tolerance(dwell->clock).value;
}

// NVIDIA's utilization lags by up to a second, but its idle bit is of the moment. AMD has no such bit, and
// may lower the clock of a light load by itself, unless it names the power limit.
bool Dwells::is_working(const Tick& tick) const {
  const auto occupants = gpu_.roster.occupants();
  const bool only_a_desktop =
      !occupants.empty() && std::ranges::all_of(occupants, [](const Occupant& occupant) {
        return occupant.owner == Owner::desktop;
      });
  if (gpu_.info.vendor == Vendor::amd) {
    const bool has_work = !only_a_desktop && tick.sample.busy && *tick.sample.busy > idle_amd_busy;
    return tick.busy || (has_work && tick.at_power_limit);
  }
  if (hides_idleness_ || !tick.sample.throttle_reasons)
    return tick.busy && gpu_.info.top_clock && *tick.sample.clock > *gpu_.info.top_clock * idle_share_of_top;
  return tick.busy || (!tick.has_reason(ThrottleReasons::idle) && !only_a_desktop);
}

}  // namespace gputare::rules
