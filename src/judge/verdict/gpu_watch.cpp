#include "judge/verdict/gpu_watch.hpp"

#include <algorithm>
#include <utility>

#include "judge/verdict/part_filter.hpp"

namespace gputare {
namespace {

/// The supervisor writes CMD's start and end as they happen, so a GPU's events overtake them by a moment at
/// most.
constexpr Seconds most_overtaking = 1s;
/// Another node's times step back a little when its clock is set against the supervisor's anew.
constexpr Seconds longest_step_back = 50ms;

}  // namespace

GpuWatch::GpuWatch(const NodeContext& node, GpuInfo info)
    : context_{.run = node.run, .node = node, .info = std::move(info)}, checks_(checks_for(context_)) {
  if (context_.run.window.is_a_part()) {
    auto filter = std::make_unique<PartFilter>(context_, std::exchange(checks_, {}));
    checks_.push_back(std::move(filter));
  }
  for (auto& check : unfiltered_checks_for(context_)) checks_.push_back(std::move(check));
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
  const Moment start = context_.run.lifetime.whole().first;
  if (latest_ && *latest_ - start > most_overtaking) damaged_ = true;
  update_roster(start - 1us, opening_list_, 0);
  show_occupants(start - 1us);
}

void GpuWatch::add(Moment at, const Sample& sample) {
  if (!accepts(at)) return;
  const Tick tick = ticks_.read(at, sample);
  if (sample.process_count) {
    // The gate's last sample may come without its list. Else the event that named the others is missing.
    const bool has_its_list = listed_count_ || tick.period != Period::before;
    if (has_its_list && sample.process_count->value > static_cast<double>(listed_count_.value_or(0)))
      damaged_ = true;
    if (tick.period != Period::before) show_occupants(at);
  }
  cover(tick);
  usage_.add(tick);
  conditions_.add(tick);
  for (const auto& check : checks_) check->on_tick(tick);
  if (tick.period == Period::after && is_full_snapshot(sample)) closing_look_at_ = at;
}

void GpuWatch::cover(const Tick& tick) {
  const Sample& sample = tick.sample;
  const Window& window = context_.run.window;
  const Coverage::Pace pace = ticks_.pace(Needed::busy);
  const auto activity = rests_.add(tick, pace);
  for (Coverage& coverage : context_.coverages) coverage.note(activity, pace, window);

  context_.coverage(Needed::memory).add(tick.at, sample.memory_used, pace, window);
  context_.coverage(Needed::processes)
      .add(tick.at, sample.process_count, ticks_.pace(Needed::processes), window);
  context_.coverage(Needed::busy).add(tick.at, sample.busy, pace, window);
  context_.coverage(Needed::clock).add(tick.at, sample.clock, pace, window);
  // Where the throttle reasons are not read, the thermal counter stands in for them.
  Coverage& reasons = context_.coverage(Needed::throttle_reasons);
  if (sample.thermal_time && sample.throttle_reasons.is(Missing::not_read)) {
    reasons.add_answer(tick.at, pace, window);
  } else if (sample.thermal_time && sample.throttle_reasons.is(Missing::not_supported)) {
    reasons.add(tick.at, sample.thermal_time, pace, window);
  } else {
    reasons.add(tick.at, sample.throttle_reasons, pace, window);
  }
  reasons_were_read_ =
      reasons_were_read_ || !sample.throttle_reasons.is(Missing::not_read) || sample.thermal_time;
}

void GpuWatch::add(Moment at, const ProcessesListed& listed, int newcomers_elsewhere) {
  if (!accepts(at)) return;
  listed_count_ = listed.processes.size();
  if (!context_.run.lifetime.start) {
    opening_list_ = listed;
    return;
  }
  update_roster(at, listed, newcomers_elsewhere);
  show_occupants(at);
}

void GpuWatch::update_roster(Moment at, const ProcessesListed& listed, int newcomers_elsewhere) {
  context_.managed_memory = listed.managed_memory.value_or(Bytes{0});
  context_.roster.update({.at = at,
                          .processes = listed.processes,
                          .display_active = context_.info.display_active,
                          .opening = context_.run.lifetime.period(at) == Period::before,
                          .device_holders = listed.own_device_holders.value_or(0),
                          .ended_holders = listed.own_ended_holders,
                          .newcomers_elsewhere = newcomers_elsewhere,
                          .clients = listed.own_clients},
                         context_.run.policy, context_.node.identity);
}

void GpuWatch::show_occupants(Moment at) {
  if (had_closing_list_) return;
  const Period period = context_.run.lifetime.period(at);
  had_closing_list_ = period == Period::after;
  usage_.add(context_.roster.occupants());
  for (const auto& check : checks_) check->on_occupants(at, period, context_.roster.occupants());
}

void GpuWatch::add(Moment at, const SettingsRead& read) {
  if (!accepts(at)) return;
  for (const Setting& setting : read.settings)
    if (setting.name == application_clock_setting && setting.clock)
      context_.application_clock = setting.clock;
  if (const auto limit = power_limit_in_force(read.settings)) context_.power_limit = limit;
  for (const auto& check : checks_) check->on_settings(at, context_.run.lifetime.period(at), read.settings);
}

// A fault is timed when it is fetched, so one from the run's last moments comes with the closing look.
void GpuWatch::add(Moment at, const Fault& fault) {
  if (context_.run.lifetime.period(at) == Period::before || (closing_look_at_ && at > *closing_look_at_))
    return;
  conditions_.add(fault);
  for (const auto& check : checks_) check->on_fault(at, fault);
}

void GpuWatch::add(Moment at, const Trouble& trouble) {
  for (const auto& check : checks_) check->on_trouble(at, context_.run.lifetime.period(at), trouble);
}

void GpuWatch::add(Moment at, const HostSampled& host) {
  for (const auto& check : checks_) check->on_host(at, context_.run.lifetime.period(at), host);
}

void GpuWatch::close() {
  for (const auto& [reading, name] : names(Needed{})) {
    Coverage& coverage = context_.coverage(reading);
    coverage.close(ticks_.pace(reading), context_.run.window);
    if (reading == Needed::throttle_reasons && latest_ && !reasons_were_read_) coverage.excuse();
  }
}

void GpuWatch::conclude(Findings& findings) {
  for (const auto& check : checks_) check->conclude(findings);
}

}  // namespace gputare
