#include "judge/verdict/clocks/free_clock.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/quantity_text.hpp"
#include "base/stats/statistics.hpp"

namespace gputare::clocks {
namespace {

int step_of(double value, double step, double most) {
  return static_cast<int>(std::clamp(value, 0.0, most) / step);
}

}  // namespace

[[gnu::flatten]] void FreeClock::add(const ClockReading& reading) {
  highest_ = std::max(highest_, reading.clock);
  // Only the power limit makes a working NVIDIA GPU slower than a resting one. We do not know that of AMD.
  const bool is_nvidia = gpu_.info.vendor == Vendor::nvidia;
  const Megahertz clock = is_nvidia || reading.shows_work ? reading.clock : Megahertz{0};
  peak_.value = std::max(peak_.value, std::min(last_.value, clock.value));
  last_ = clock;
  goes_by_power_ = goes_by_power_ || !reading.names_power_limit;
  if (reading.cause == SagCause::power_limit) capped_power_ = std::max(capped_power_, reading.power);
  plateaus_.add(reading);

  // Only a power limit that we set excuses a very low clock. The one faulty GPU that we know of was slow
  // while at its ordinary power limit.
  const Thresholds& thresholds = gpu_.thresholds();
  const bool has_no_reason = reading.cause == SagCause::none_given;
  const bool is_meant = reading.cause == SagCause::power_limit && gpu_.settings().power_limit;
  follow_crawl(slow_, reading, is_meant ? Ratio{0} : thresholds.slow_clock);
  follow_crawl(low_, reading, is_nvidia && has_no_reason ? thresholds.low_clock : Ratio{0});

  if (reading.steady) highest_steady_power_ = std::max(highest_steady_power_, reading.power);
  if (reading.steady && has_no_reason) return follow_steady_work(reading);
  if (reading.steady && reading.cause == SagCause::hardware_slowdown) return;
  while (!recent_.empty()) drop_oldest();
}

void FreeClock::follow_crawl(Crawl& crawl, const ClockReading& reading, Ratio share) const {
  if (!reading.fully_busy || reading.clock >= top() * share.value) return crawl.current.reset();
  if (!crawl.current) crawl.began_after = reading.around.first;
  extend(crawl.current, reading.at);
  if (crawl.current->length() <= gpu_.thresholds().slow_clock_time || reading.weight <= 0s) return;
  if (!crawl.found || reading.clock < crawl.found->clock)
    crawl.found = Low{reading.clock, reading.power, crawl.found ? crawl.found->stay : Stay{}, reading.cause};
  crawl.found->stay.when.add(
      {{crawl.began_after, reading.around.last}, 0s, reading.clock.value, reading.clock.value});
}

// Each reading lies in several windows of the dwell time, and counts with the highest clock of the lowest of
// them. That removes dips shorter than the dwell time, and keeps the whole length of longer ones, whatever
// their shape.
void FreeClock::follow_steady_work(const ClockReading& reading) {
  const Seconds window = gpu_.thresholds().dwell_time - 10ms;
  recent_.emplace_back(reading);
  // Two kinds of reading need a second one to count. In a slow log, one reading may have caught a burst's
  // first moment. And a GPU that has met its power limit before may be at it again without saying so, if its
  // power has risen to nearly what it drew then.
  const bool is_near_the_cap =
      capped_power_ > Watts{0} && reading.power >= capped_power_ * gpu_.thresholds().near_power_limit.value;
  if (reading.length > 3 * gpu_.thresholds().busy_edge || (reading.power_rose && is_near_the_cap))
    recent_.back().reading.length = std::min(reading.length, gpu_.thresholds().dwell_time / 2);
  recent_length_ += recent_.back().reading.length;
  while (recent_.size() > 1 && recent_length_ - recent_.front().reading.length >= window) drop_oldest();
  if (recent_length_ < window) return;
  Megahertz highest{0};
  Watts power{0};
  for (const Recent& each : recent_) {
    highest = std::max(highest, each.reading.clock);
    power = std::max(power, each.reading.power);
  }
  for (Recent& each : recent_) {
    if (each.stayed_under && *each.stayed_under <= highest) continue;
    each.stayed_under = highest;
    each.power = power;
  }
}

[[gnu::noinline]] void FreeClock::drop_oldest() {
  const auto& [reading, clock, power] = recent_.front();
  if (clock) {
    const std::pair steps{step_of(clock->value, 10, Histogram::largest),
                          goes_by_power_ ? step_of(power.value, 5, 2000) : 0};
    Low& low = unexplained_.try_emplace(steps, Low{*clock, power, {}}).first->second;
    low.power = std::max(low.power, power);
    low.stay.add(reading);
  }
  recent_length_ -= reading.length;
  recent_.pop_front();
}

// A GPU at its limit keeps its power while its clock falls, and any other fall saves power. So where the
// limit is unknown, the highest power stands in for it, unless no lowered clock came with that much.
std::optional<Watts> FreeClock::find_power_limit() const {
  if (!goes_by_power_) return std::nullopt;
  if (gpu_.power_limit) return gpu_.power_limit;
  const Thresholds& thresholds = gpu_.thresholds();
  const bool was_met = std::ranges::any_of(std::views::values(unexplained_), [&](const Low& low) {
    return low.clock < highest_ * (1 - thresholds.clock_move.value) &&
           low.power >= highest_steady_power_ * thresholds.at_power_limit.value;
  });
  return was_met || unexplained_.empty() ? std::optional{highest_steady_power_} : std::nullopt;
}

bool FreeClock::may_be_capped(Watts power) const {
  return power_limit_ && power >= *power_limit_ * gpu_.thresholds().near_power_limit.value;
}

std::optional<FreeClock::Low> FreeClock::steady_fall(Ratio depth, bool capped) const {
  Histogram clocks;
  Stay stay;
  for (const Low& low : std::views::values(unexplained_)) {
    if (low.clock >= under_peak(depth) || may_be_capped(low.power) != capped) continue;
    clocks.add(low.clock.value, low.stay.time.count());
    stay.add(low.stay);
  }
  const auto median = clocks.median();
  return median ? std::optional{Low{Megahertz{*median}, {}, stay}} : std::nullopt;
}

/// Work that is not steady is judged only where the clock stood still, on a level that its load does not
/// explain.
std::optional<FreeClock::Low> FreeClock::step(Ratio depth, Ratio least_load) {
  // An RTX 4090 rests 5% below its working clock, and may begin its work there.
  const Ratio unseen_depth = std::max(depth, gpu_.thresholds().clock_fall);
  std::optional<Low> found;
  for (const Plateau& level : plateaus_.finish()) {
    if (level.rests || level.stay.empty() ||
        level.clock >= under_peak(level.began_unseen ? unseen_depth : depth) || level.load < least_load ||
        level.cause != SagCause::none_given || may_be_capped(level.power) ||
        plateaus_.governor_explains(level))
      continue;
    if (!found) found = Low{level.clock, level.power, {}};
    found->stay.add(level.stay);
  }
  return found;
}

void FreeClock::report_fall(Findings& findings, RuleId rule, const std::string& cause, const Low& low,
                            Effect at_most) const {
  for (const Occurrence& each : low.stay.when) {
    findings.add(
        {.rule = rule,
         .cause = cause,
         .when = each.span,
         .message = fmt::format("worked at {} for {} with no reason given, and ran at up to {} otherwise",
                                to_text(low.stay.when.size() == 1 ? low.clock : Megahertz{each.least}),
                                to_text(each.time), to_text(peak_)),
         .next_step = "find what else sets this GPU's clocks; for a steady clock, add --lock-clocks",
         .at_most = at_most});
  }
}

void FreeClock::report_crawl(Findings& findings, const std::string& cause, const Low& low,
                             Effect at_most) const {
  const char* const reset = gpu_.info.vendor == Vendor::nvidia ? "nvidia-smi -rgc" : "rocm-smi --resetclocks";
  for (const Occurrence& each : low.stay.when) {
    findings.add(
        {.rule = RuleId::slow_clock,
         .cause = cause,
         .when = each.span,
         .message = fmt::format("was fully busy at {}, though {} {}", to_text(Megahertz{each.least}),
                                gpu_.info.top_clock ? "its top clock is" : "it has run at", to_text(top())),
         .next_step =
             low.cause == SagCause::power_limit
                 ? "if its power limit is not very low, have the GPU checked"
                 : fmt::format("if that clock is meant, add --expect-clocks {:.0f}; if someone left a "
                               "lock behind, reset it with {}",
                               low.clock.value, reset),
         .at_most = at_most});
  }
}

void FreeClock::conclude(Findings& findings) {
  while (!recent_.empty()) drop_oldest();
  power_limit_ = find_power_limit();
  const Thresholds& thresholds = gpu_.thresholds();
  const bool is_amd = gpu_.info.vendor == Vendor::amd;
  const Ratio depth =
      is_amd ? std::max(thresholds.clock_fall, thresholds.clock_fall_amd) : thresholds.clock_fall;
  // Each kind of fall is reported only where no graver kind has been.
  Occurrences reported;
  const auto unreported = [&](std::optional<Low> low) -> std::optional<Low> {
    if (!low) return low;
    Occurrences left;
    for (const Occurrence& each : low->stay.when)
      if (!reported.overlaps(each.span)) left.add(each);
    reported.add(left);
    low->stay.when = left;
    return low;
  };
  if (const auto low = unreported(slow_.found)) report_crawl(findings, "slow", *low, Effect::contaminated);
  if (const auto low = unreported(steady_fall(depth)))
    report_fall(findings, RuleId::slow_clock, "fell", *low, Effect::contaminated);
  if (const auto low =
          low_.found && !may_be_capped(low_.found->power) ? unreported(low_.found) : std::nullopt)
    report_crawl(findings, "low", *low, Effect::inconclusive);
  if (const auto low = unreported(step(depth, is_amd ? thresholds.fully_busy : Ratio{0})))
    report_fall(findings, RuleId::slow_clock, "stepped", *low, Effect::inconclusive);

  auto moved = steady_fall(thresholds.clock_move);
  if (!moved) moved = step(thresholds.clock_move, Ratio{0});
  if (moved && !findings.outweighs(RuleId::slow_clock, RuleId::clock_moved))
    report_fall(findings, RuleId::clock_moved, "moved", *moved, Effect::contaminated);
  if (const auto low = steady_fall(depth, /*capped=*/true); low && !gpu_.power_limit)
    findings.add(
        {RuleId::power_capped, "limit-unknown", low->stay.when.whole(),
         fmt::format("worked at about {} for {}, and ran at up to {} otherwise; its power limit is unknown, "
                     "and may be why",
                     to_text(low->clock), to_text(low->stay.time), to_text(peak_))});
}

}  // namespace gputare::clocks
