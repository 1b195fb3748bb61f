#include "judge/verdict/gpu_watch.hpp"

#include <algorithm>
#include <utility>

#include "base/quantity_text.hpp"
#include "judge/verdict/part_filter.hpp"

namespace gputare {
namespace {

/// The lead writes CMD's start and end as they happen, so a GPU's events overtake them by a moment at most.
constexpr Seconds most_overtaking = 1s;
/// Another node's times step back a little when its clock is set against the lead's anew.
constexpr Seconds longest_step_back = 50ms;

template <class T>
std::optional<Missing> why_missing(const Reading<T>& reading) {
  return reading ? std::nullopt : std::optional{reading.error()};
}

std::optional<Missing> why_missing(const Sample& sample, Needed reading) {
  switch (reading) {
    case Needed::memory: return why_missing(sample.memory_used);
    case Needed::processes: return why_missing(sample.process_count);
    case Needed::busy: return why_missing(sample.busy);
    case Needed::clock: return why_missing(sample.clock);
    case Needed::throttle_reasons: break;
  }
  if (sample.throttle_reasons.is(Missing::not_supported) && sample.thermal_time) return std::nullopt;
  return why_missing(sample.throttle_reasons);
}

}  // namespace

GpuWatch::GpuWatch(const NodeCase& node, GpuInfo info)
    : case_{.run = node.run, .node = node, .info = std::move(info)}, checks_(checks_for(case_)) {
  if (case_.run.window.is_a_part()) {
    auto filter = std::make_unique<PartFilter>(case_, std::exchange(checks_, {}));
    checks_.push_back(std::move(filter));
  }
  for (auto& check : unfiltered_checks_for(case_)) checks_.push_back(std::move(check));
}

bool GpuWatch::accepts(Moment& at) {
  if (latest_ && at < *latest_ - longest_step_back) {
    damaged_ = true;
    return false;
  }
  at = std::max(at, latest_.value_or(at));
  if (closing_look_at_ && at > *closing_look_at_) return false;
  latest_ = at;
  return true;
}

void GpuWatch::on_command_started() {
  const Moment start = case_.run.lifetime.whole().first;
  if (latest_ && *latest_ - start > most_overtaking) damaged_ = true;
  update_roster(start - 1us, opening_list_, 0);
  show_occupants(start - 1us);
}

void GpuWatch::add(Moment at, const Sample& sample) {
  if (!accepts(at)) return;
  const Tick tick = ticks_.read(at, sample);
  if (sample.process_count) {
    // The gate's last sample may come without its list. Else the event that named the others is missing.
    const bool has_its_list = listed_count_ || tick.place != Place::before;
    if (has_its_list && sample.process_count->value > static_cast<double>(listed_count_.value_or(0)))
      damaged_ = true;
    if (tick.place != Place::before) show_occupants(at);
  }
  cover(tick);
  usage_.add(tick);
  conditions_.add(tick);
  for (const auto& check : checks_) check->on_tick(tick);
  if (tick.place == Place::after && !sample.uncorrected_errors.is(Missing::not_read)) closing_look_at_ = at;
}

void GpuWatch::cover(const Tick& tick) {
  const Coverage::Pace of_samples = ticks_.pace(Needed::busy);
  const auto activity = rests_.add(tick, of_samples);
  for (const auto& [reading, name] : names(Needed{})) {
    Coverage& coverage = case_.coverages.at(static_cast<std::size_t>(reading));
    const Coverage::Pace pace = reading == Needed::processes ? ticks_.pace(reading) : of_samples;
    coverage.note(activity, of_samples, case_.run.window);
    const auto missing = why_missing(tick.sample, reading);
    const bool counted_instead =
        reading == Needed::throttle_reasons && missing == Missing::not_read && tick.sample.thermal_time;
    if (counted_instead) {
      coverage.add_indirect(tick.at, pace, case_.run.window);
    } else {
      coverage.add(tick.at, missing, pace, case_.run.window);
    }
  }
  reasons_were_read_ =
      reasons_were_read_ || !tick.sample.throttle_reasons.is(Missing::not_read) || tick.sample.thermal_time;
}

void GpuWatch::add(Moment at, const ProcessesListed& listed, int newcomers_elsewhere) {
  if (!accepts(at)) return;
  listed_count_ = listed.processes.size();
  if (!case_.run.lifetime.start) {
    opening_list_ = listed;
    return;
  }
  update_roster(at, listed, newcomers_elsewhere);
  show_occupants(at);
}

void GpuWatch::update_roster(Moment at, const ProcessesListed& listed, int newcomers_elsewhere) {
  case_.managed_memory = listed.managed_memory.value_or(Bytes{0});
  case_.roster.update({.at = at,
                       .processes = listed.processes,
                       .display_active = case_.info.display_active,
                       .opening = case_.run.lifetime.place(at) == Place::before,
                       .device_holders = listed.own_device_holders.value_or(0),
                       .ended_holders = listed.own_ended_holders,
                       .newcomers_elsewhere = newcomers_elsewhere,
                       .clients = listed.own_clients},
                      case_.run.policy, case_.node.identity);
}

void GpuWatch::show_occupants(Moment at) {
  if (had_closing_list_) return;
  const Place place = case_.run.lifetime.place(at);
  had_closing_list_ = place == Place::after;
  usage_.add(case_.roster.occupants());
  for (const auto& check : checks_) check->on_occupants(at, place, case_.roster.occupants());
}

void GpuWatch::add(Moment at, const SettingsRead& read) {
  if (!accepts(at)) return;
  for (const Setting& setting : read.settings) {
    if (setting.name == "application-clock") {
      if (const auto clock = parse_clock(setting.value)) case_.application_clock = *clock;
    }
  }
  if (const auto limit = power_limit_in_force(read.settings)) case_.power_limit = limit;
  for (const auto& check : checks_) check->on_settings(at, case_.run.lifetime.place(at), read.settings);
}

// A fault is timed when it is fetched, so one from the run's last moments comes with the closing look.
void GpuWatch::add(Moment at, const Fault& fault) {
  if (case_.run.lifetime.place(at) == Place::before || (closing_look_at_ && at > *closing_look_at_)) return;
  conditions_.add(fault);
  for (const auto& check : checks_) check->on_fault(at, fault);
}

void GpuWatch::add(Moment at, const Trouble& trouble) {
  for (const auto& check : checks_) check->on_trouble(at, case_.run.lifetime.place(at), trouble);
}

void GpuWatch::add(Moment at, const HostSampled& host) {
  for (const auto& check : checks_) check->on_host(at, case_.run.lifetime.place(at), host);
}

void GpuWatch::close() {
  for (const auto& [reading, name] : names(Needed{})) {
    Coverage& coverage = case_.coverages.at(static_cast<std::size_t>(reading));
    coverage.close(ticks_.pace(reading), case_.run.window);
    if (reading == Needed::throttle_reasons && latest_ && !reasons_were_read_) coverage.excuse();
  }
}

void GpuWatch::conclude(Findings& findings) {
  for (const auto& check : checks_) check->conclude(findings);
}

}  // namespace gputare
