#include "judge/verdict/part_filter.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace gputare {

Reading<Seconds> PartFilter::TimeInside::convert(Moment at, const Reading<Seconds>& reading,
                                                 const Window& part) {
  if (!reading) return reading;
  const Span step{last_at_, at};
  if (const Seconds inside = part.overlap(step); last_ && inside > 0s)
    total_ += std::max(std::min(*reading - *last_, step.length()) - (step.length() - inside), Seconds{0});
  last_ = *reading;
  last_at_ = at;
  return total_;
}

bool PartFilter::speaks_for_part(const Tick& tick, const Window& part) {
  if (part.period(tick.at) == Period::during) return true;
  const auto passed = part.touching({tick.since, tick.at});
  return tick.weight > 0s && tick.period == Period::during && !passed.empty() &&
         passed.back().first > tick.since;
}

bool PartFilter::closes_the_part(Period period) const {
  return period == Period::after && part().end >= gpu_.run.lifetime.end;
}

void PartFilter::pass(const Tick& tick) {
  for (const auto& check : checks_) check->on_tick(tick);
}

void PartFilter::on_tick(const Tick& tick) {
  Sample sample = tick.sample;
  sample.thermal_time = heat_.convert(tick.at, sample.thermal_time, part());
  sample.power_brake_time = brake_.convert(tick.at, sample.power_brake_time, part());
  const bool inside = speaks_for_part(tick, part());
  saw_past_the_end_ = saw_past_the_end_ || tick.at >= part().whole().last;

  if (inside) {
    pass_settings(tick.at, last_tick_inside_ ? Period::during : Period::before);
    last_tick_inside_ = tick.at;
  }
  if (inside || tick.period == Period::before || closes_the_part(tick.period)) {
    pass({tick.at, inside ? Period::during : tick.period, sample, tick.weight, tick.busy, tick.fully_busy,
          tick.at_power_limit, tick.shows_work});
  } else if (was_inside_ || tick.period == Period::after) {
    // Only its counters say anything of the part. It reads idle, so that a busy stretch ends with the part's.
    const Sample counters{.busy = Ratio{0},
                          .thermal_time = sample.thermal_time,
                          .power_brake_time = sample.power_brake_time,
                          .uncorrected_errors = sample.uncorrected_errors,
                          .corrected_errors = sample.corrected_errors};
    pass({tick.at, tick.period, counters});
  }
  was_inside_ = inside;
}

void PartFilter::on_occupants(Moment at, Period period, std::span<const RosterEntry> occupants) {
  const Moment previous = std::exchange(last_list_, at).value_or(at);
  const auto pass_list = [&](Moment when, Period where, std::span<const RosterEntry> list) {
    for (const auto& check : checks_) check->on_occupants(when, where, list);
  };
  if (part().period(at) == Period::during) return pass_list(at, Period::during, occupants);
  if (closes_the_part(period) || (period == Period::before && part().start <= gpu_.run.lifetime.start))
    return pass_list(at, period, occupants);

  // Whoever is in the lists on both sides of some judged time was there during it.
  const auto passed = part().touching({previous, at});
  if (passed.empty()) return;
  std::vector<RosterEntry> stayed;
  std::ranges::copy_if(occupants, std::back_inserter(stayed),
                       [&](const RosterEntry& entry) { return entry.first_seen <= previous; });
  pass_list(passed.back().last, Period::during, stayed);
}

void PartFilter::pass_settings(Moment at, Period period) {
  if (settings_.empty()) return;
  for (const auto& check : checks_) check->on_settings(at, period, settings_);
  settings_.clear();
}

void PartFilter::on_settings(Moment at, Period period, std::span<const Setting> settings) {
  const bool counts = part().period(at) == Period::during || closes_the_part(period);
  if (counts && !last_tick_inside_) pass_settings(at, Period::before);
  settings_.assign(settings.begin(), settings.end());
  if (counts) pass_settings(at, period);
}

// A fault is timed when it is fetched, which is just ahead of the process list.
void PartFilter::on_fault(Moment at, const Fault& fault) {
  if (part().overlap({last_list_.value_or(at), at}) <= 0s && !closes_the_part(gpu_.run.lifetime.period(at)))
    return;
  for (const auto& check : checks_) check->on_fault(at, fault);
}

void PartFilter::on_trouble(Moment at, Period period, const Trouble& trouble) {
  for (const auto& check : checks_) check->on_trouble(at, period, trouble);
}

void PartFilter::conclude(Findings& findings) {
  // The part has had its last look, whatever became of the run's.
  if (const Sample nothing; saw_past_the_end_) pass({part().whole().last, Period::after, nothing});
  for (const auto& check : checks_) check->conclude(findings);
}

}  // namespace gputare
