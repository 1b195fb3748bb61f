#include "judge/verdict/clocks/locked_clock.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <utility>

#include "base/quantity_text.hpp"
#include "base/stats/statistics.hpp"

namespace gputare::clocks {
namespace {

std::string_view explain_sag(SagCause cause) {
  switch (cause) {
    case SagCause::power_limit: return "held down by the power limit";
    case SagCause::heat: return "held down by heat";
    case SagCause::power_brake: return "held down by the power brake";
    case SagCause::hardware_slowdown: return "held down by a hardware slowdown";
    case SagCause::sync_boost: return "held down by another GPU of its sync-boost group";
    case SagCause::none_given: break;
  }
  return "with no reason given";
}

}  // namespace

void LockedClock::add(const ClockReading& reading) {
  highest_ = std::max(highest_, reading.clock);
  if (!memory_) plateaus_.add(reading);
  // Under MIG there is no utilization, so a process on the GPU makes work likely.
  const bool is_presumed_busy = reading.shows_work && !reading.load;
  if (!reading.busy && !is_presumed_busy) return;
  const SagCause cause = memory_ ? SagCause::none_given : reading.cause;
  const Work work = reading.long_busy                       ? Work::certain
                    : reading.amid_work || is_presumed_busy ? Work::likely
                                                            : Work::doubtful;
  if (!lock_) lock_ = given_lock();
  if (lock_) {
    latest_.clock = reading.clock;
    latest_.cause = cause;
    latest_.work = work;
    latest_.stay.clear();
    latest_.stay.add(reading);
    return count_busy_time(latest_);
  }
  const auto step = static_cast<int>(std::clamp<double>(reading.clock.value, 0, Histogram::largest) / 5);
  busy_.try_emplace({step, cause, work}, Busy{reading.clock, cause, work, {}})
      .first->second.stay.add(reading);
}

/// The locked clock. Where the driver gives no number for it, it is the level at which the clock ran while
/// nothing held it down.
std::optional<Megahertz> LockedClock::find_lock(const std::vector<Plateau>& plateaus) const {
  if (memory_ || gpu_.lock()) return given_lock();
  Histogram certain;
  Histogram likely;
  Histogram held;
  Seconds free_time{0};
  for (const Busy& busy : std::views::values(busy_)) {
    if (busy.cause == SagCause::none_given) free_time += busy.stay.time;
    if (busy.cause != SagCause::none_given) held.add(busy.clock.value, busy.stay.time.count());
    if (busy.cause == SagCause::none_given && busy.work != Work::doubtful)
      (busy.work == Work::certain ? certain : likely).add(busy.clock.value, busy.stay.time.count());
  }
  for (const Plateau& plateau : plateaus)
    if (plateau.cause == SagCause::none_given && !plateau.rests)
      likely.add(plateau.clock.value, plateau.stay.time.count());
  const auto level = certain.empty() ? likely.quantile(1) : certain.median();
  // A few unthrottled readings below the clock to which the GPU was otherwise held down are from its ramp-up.
  if (free_time < gpu_.thresholds().dwell_time && level < held.median()) return std::nullopt;
  return level ? std::optional{Megahertz{*level}} : std::nullopt;
}

bool LockedClock::is_off(Megahertz clock, SagCause cause) const {
  if (clock < *lock_ && cause == SagCause::power_limit && gpu_.is_fixed_power()) return false;
  return std::abs((clock - *lock_).value) > gpu_.tolerance(*lock_).value;
}

// Whether a reading may be of an idle GPU whose utilization lags. An idle GPU is neither above the lock nor
// held down. But idle GPUs also name the power limit, at a clock far lower than that limit would give.
bool LockedClock::lag_explains(const Busy& busy) const {
  if (busy.work != Work::likely) return busy.work == Work::doubtful;
  if (busy.cause == SagCause::power_limit) return busy.clock <= *lock_ * 0.5;
  return busy.clock < *lock_ &&
         (busy.cause == SagCause::none_given || busy.cause == SagCause::hardware_slowdown);
}

// NVIDIA's lock holds under any load. AMD's is only a ceiling, under which the governor still works.
bool LockedClock::counts(const Plateau& plateau) const {
  return gpu_.info.vendor == Vendor::nvidia || plateau.load >= gpu_.thresholds().busy ||
         plateau.cause == SagCause::power_limit || plateau.clock > lock_;
}

// AMD's clock falls at once when a process ends, which may be between the reads of utilization and clock.
bool LockedClock::may_be_of_an_exit(const Departure& below) const {
  return gpu_.info.vendor == Vendor::amd && below.stay.readings == 1 &&
         below.stay.time < gpu_.thresholds().dwell_time && below.main_cause() == SagCause::none_given;
}

bool LockedClock::sits_level(const Departure& below) const {
  return !memory_ && below.main_cause() == SagCause::none_given && is_off(highest_, SagCause::none_given) &&
         highest_ < *lock_ && below.clock(0.1) >= highest_ * (1 - gpu_.thresholds().clock_fall.value);
}

void LockedClock::weigh(Megahertz clock, SagCause cause, const Stay& stay, bool may_count) {
  if (!lock_ || stay.empty()) return;
  const bool off = is_off(clock, cause);
  verified_ = verified_ || !off;
  if (may_count && off) (clock < *lock_ ? below_ : above_).add(clock, cause, stay);
}

void LockedClock::count_busy_time(const Busy& busy) {
  busy_time_ += busy.stay.time;
  weigh(busy.clock, busy.cause, busy.stay, lock_ && !lag_explains(busy));
}

void LockedClock::conclude(Findings& findings) {
  const auto& plateaus = plateaus_.finish();
  if (!lock_) lock_ = find_lock(plateaus);
  for (const Busy& busy : std::views::values(busy_)) count_busy_time(busy);
  if (may_be_of_an_exit(below_)) below_ = {};

  // A plateau off the lock counts wherever it lies in the work, and however long the run is.
  const bool by_share =
      below_.stay.time + above_.stay.time > busy_time_ * gpu_.thresholds().off_lock_share.value;
  if (!by_share) {
    const std::array brief{std::exchange(below_, {}), std::exchange(above_, {})};
    for (const Plateau& plateau : plateaus)
      if (!plateau.rests) weigh(plateau.clock, plateau.cause, plateau.stay, counts(plateau));
    add_those_of_phases(below_, brief[0]);
    add_those_of_phases(above_, brief[1]);
  }

  if (!below_.stay.empty() && (sits_level(below_) || gpu_.boosts_under_max())) {
    report_unreached(findings, below_);
  } else {
    report(findings, below_, true, by_share);
  }
  report(findings, above_, false, by_share);
  if (!verified_ && below_.stay.empty() && above_.stay.empty())
    findings.add({RuleId::lock_unverified, cause_text("no-busy-sample"), std::nullopt,
                  fmt::format("the {} was not checked: {}", lock_text(), why_unverified())});
}

void LockedClock::add_those_of_phases(Departure& counted, const Departure& brief) const {
  for (const Occurrence& each : brief.stay.when) {
    // As at an exit, AMD's clock falls at once when a phase's work ends.
    const bool may_be_of_an_end = gpu_.info.vendor == Vendor::amd && each.time <= 1.5 * gpu_.node.interval &&
                                  brief.main_cause() == SagCause::none_given;
    if (may_be_of_an_end || counted.stay.when.overlaps(each.span) ||
        !gpu_.run.weighs_on_a_phase(each, gpu_.thresholds().off_lock_share))
      continue;
    Stay stay{.time = each.time};
    stay.when.add(each);
    counted.add(Megahertz{each.least}, brief.main_cause(), stay);
  }
}

std::string LockedClock::lock_text() const {
  if (memory_) return to_text(*lock_) + " memory lock";
  if (!gpu_.lock())
    return fmt::format("{} clock{}", name_of(*gpu_.settings().named_clock),
                       lock_ ? " of " + to_text(*lock_) : "");
  // AMD's determinism mode sets only an upper limit.
  return fmt::format("{} {}", to_text(*lock_), gpu_.info.vendor == Vendor::amd ? "ceiling" : "lock");
}

std::string LockedClock::cause_text(std::string_view cause) const {
  return fmt::format("{}{}", memory_ ? "memory, " : "", cause);
}

std::string_view LockedClock::why_unverified() const {
  if (!lock_ && std::ranges::any_of(std::views::values(busy_),
                                    [](const Busy& busy) { return busy.cause != SagCause::none_given; }))
    return "the clock was held down whenever the GPU was busy";
  const bool had_clock = memory_ ? highest_ > Megahertz{0} : gpu_.coverage(Needed::clock).had_value();
  return had_clock && gpu_.coverage(Needed::busy).had_value()
             ? "the GPU was never busy for long enough"
             : "the clock or the utilization could not be read";
}

std::string LockedClock::advice(const Departure& departure, bool is_below) const {
  const SagCause cause = is_below ? departure.main_cause() : SagCause::none_given;
  const bool is_ours = memory_ || gpu_.settings().locks_clock();
  const bool is_adopted = is_ours && gpu_.own_lock->adopted;
  if (cause == SagCause::power_limit ||
      (is_below && cause == SagCause::none_given && gpu_.info.vendor == Vendor::amd && !memory_)) {
    const double held = std::floor(departure.clock(0.05).value * 0.95 / 10) * 10;
    return "lock at a clock that this load can hold, such as " +
           (is_ours ? fmt::format("{}--lock-clocks {:.0f}", is_adopted ? "gputare lock " : "", held)
                    : fmt::format("{:.0f} MHz", held));
  }
  if (cause != SagCause::none_given) return "";
  if (!is_ours)
    return "check the lock that --expect-clocks names, or have gputare make it with --lock-clocks";
  return fmt::format("find what else sets this GPU's clocks, and {}",
                     is_adopted ? "renew the lock with gputare restore and gputare lock" : "run again");
}

void LockedClock::report(Findings& findings, const Departure& departure, bool is_below, bool by_share) const {
  const bool has_cause = is_below && !memory_;
  const std::string_view sag = explain_sag(departure.main_cause());
  const bool is_one = departure.stay.when.size() == 1;
  for (const Occurrence& each : departure.stay.when) {
    const Megahertz clock = is_one ? departure.clock() : Megahertz{is_below ? each.least : each.most};
    const std::string length = by_share && is_one
                                   ? to_text(Ratio{each.time / busy_time_}) + " of the busy time"
                                   : to_text(each.time);
    findings.add({.rule = RuleId::clock_off_lock,
                  .cause = cause_text(is_below ? fmt::format("below, {}", sag) : "above"),
                  .when = each.span,
                  .message = fmt::format("{}ran at {}, {} the {}, for {}{}{}", memory_ ? "its memory " : "",
                                         to_text(clock), is_below ? "below" : "above", lock_text(), length,
                                         has_cause ? ", " : "", has_cause ? sag : ""),
                  .next_step = advice(departure, is_below),
                  .sag = has_cause ? std::optional{departure.main_cause()} : std::nullopt});
  }
}

// A GeForce accepts locks up to its top clock, and stops well below that.
void LockedClock::report_unreached(Findings& findings, const Departure& below) const {
  const bool is_expected = gpu_.boosts_under_max();
  findings.add(
      {.rule = RuleId::clock_off_lock,
       .cause = "unreached",
       .when = below.stay.when.whole(),
       .message = fmt::format(
           "does not reach the {}: it stays at {}, {}", lock_text(), to_text(below.clock()),
           is_expected ? "so its clock was judged as an unlocked one" : explain_sag(SagCause::none_given)),
       .next_step = fmt::format("for a lock that holds, use {} {:.0f} or less",
                                gpu_.settings().locks_clock() ? "--lock-clocks" : "--expect-clocks",
                                below.clock(0.05).value),
       .only_a_note = is_expected,
       .sag = SagCause::none_given});
}

}  // namespace gputare::clocks
