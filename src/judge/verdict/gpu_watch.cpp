#include "judge/verdict/gpu_watch.hpp"

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

namespace gputare {
namespace {

/// The supervisor writes CMD's start and end as they happen, so a GPU's events overtake them by a moment at
/// most.
constexpr Seconds most_overtaking = 1s;
/// Another node's times step back a little when its clock is set against the supervisor's anew.
constexpr Seconds longest_step_back = 50ms;

/// This stands in where a record does not say when the settings were read before.
constexpr Seconds usual_time_between_settings = 800ms;

/// Stands in front of a GPU's rules where only a part of the run is judged. It shows them a run that consists
/// of that part: the opening snapshot, what was seen inside, and the closing snapshot. So no rule need know
/// of parts. The periods that it is given refer to CMD's whole lifetime.
class PartFilter final : public GpuRule<PartFilter> {
 public:
  PartFilter(const GpuContext& gpu, Rules inner) : gpu_(gpu), rules_(std::move(inner)) {}

  void on_tick(const Tick& tick) override;
  void on_processes(Span step, Period period, std::span<const RosterEntry> processes) override;
  void on_settings(Moment at, Period period, std::span<const Setting> settings) override;
  void on_fault(Moment at, const Fault& fault) override;
  void on_trouble(Moment at, Period period, const Trouble& trouble) override;
  void conclude(Findings& findings) override;

 private:
  /// A counter of time spent throttled, less what it may have gained outside the part.
  class TimeInside {
   public:
    Reading<Seconds> convert(Moment at, const Reading<Seconds>& reading, const Window& part);

   private:
    std::optional<Seconds> last_;
    Moment last_at_{0};
    Seconds total_{0};
  };

  [[nodiscard]] const Window& part() const { return gpu_.run.window; }
  [[nodiscard]] bool closes_the_part(Period period) const;
  void pass(const Tick& tick);
  void pass_settings(Moment at, Period period);

  const GpuContext& gpu_;
  Rules rules_;
  TimeInside heat_;
  TimeInside brake_;
  std::optional<Moment> last_tick_inside_;
  bool was_inside_ = false;
  bool saw_past_the_end_ = false;
  std::optional<Moment> last_list_;
  /// The latest settings, until the rules have seen them.
  std::vector<Setting> settings_;
};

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

bool PartFilter::closes_the_part(Period period) const {
  return period == Period::after && part().end >= gpu_.run.lifetime.end;
}

void PartFilter::pass(const Tick& tick) {
  for (const auto& rule : rules_) rule->on_ticks({&tick, 1}, {});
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
          tick.at_power_limit, tick.shows_work, tick.since, tick.is_extra});
  } else if (was_inside_ || tick.period == Period::after) {
    // Only this sample's counters say anything of the part. It is passed on as idle, so that a busy stretch
    // ends where the part does.
    const Sample counters{.busy = Ratio{0},
                          .thermal_time = sample.thermal_time,
                          .power_brake_time = sample.power_brake_time,
                          .uncorrected_errors = sample.uncorrected_errors,
                          .corrected_errors = sample.corrected_errors};
    pass({.at = tick.at, .period = tick.period, .sample = counters, .since = tick.since});
  }
  was_inside_ = inside;
}

void PartFilter::on_processes(Span step, Period period, std::span<const RosterEntry> processes) {
  const Moment at = step.last;
  const Moment previous = std::exchange(last_list_, at).value_or(at);
  const auto pass_list = [&](Moment when, Period where, std::span<const RosterEntry> list) {
    for (const auto& rule : rules_) rule->on_processes({step.first, when}, where, list);
  };
  if (part().period(at) == Period::during) return pass_list(at, Period::during, processes);
  if (closes_the_part(period) || (period == Period::before && part().start <= gpu_.run.lifetime.start))
    return pass_list(at, period, processes);

  // A process that is in the lists on both sides of some judged time was there during that time.
  const auto passed = part().touching({previous, at});
  if (passed.empty()) return;
  std::vector<RosterEntry> stayed;
  std::ranges::copy_if(processes, std::back_inserter(stayed),
                       [&](const RosterEntry& entry) { return entry.first_seen <= previous; });
  pass_list(passed.back().last, Period::during, stayed);
}

void PartFilter::pass_settings(Moment at, Period period) {
  if (settings_.empty()) return;
  for (const auto& rule : rules_) rule->on_settings(at, period, settings_);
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
  for (const auto& rule : rules_) rule->on_fault(at, fault);
}

void PartFilter::on_trouble(Moment at, Period period, const Trouble& trouble) {
  for (const auto& rule : rules_) rule->on_trouble(at, period, trouble);
}

void PartFilter::conclude(Findings& findings) {
  // The part has been seen to its end, even if the run's own closing snapshot is missing.
  const Moment end = part().whole().last;
  if (const Sample nothing; saw_past_the_end_)
    pass({.at = end, .period = Period::after, .sample = nothing, .since = end});
  for (const auto& rule : rules_) rule->conclude(findings);
}

}  // namespace

GpuWatch::GpuWatch(const NodeContext& node, GpuInfo info)
    : context_{.run = node.run, .node = node, .info = std::move(info)}, rules_(rules_for(context_)) {
  if (context_.run.window.is_a_part()) {
    auto filter = std::make_unique<PartFilter>(context_, std::exchange(rules_, {}));
    rules_.push_back(std::move(filter));
  }
  for (auto& rule : unfiltered_rules_for(context_)) rules_.push_back(std::move(rule));
}

bool GpuWatch::accepts(Moment& at) {
  if (latest_ && at < *latest_ - longest_step_back) {
    damaged_ = true;
    return false;
  }
  at = max_time(at, latest_.value_or(at));
  if (closing_snapshot_at_ && at > *closing_snapshot_at_) return false;
  latest_ = at;
  return true;
}

void GpuWatch::on_command_started() {
  const Moment start = context_.run.lifetime.whole().first;
  if (latest_ && *latest_ - start > most_overtaking) damaged_ = true;
  update_roster(start - 1us, opening_list_, 0);
  show_processes(start - 1us);
}

// Each sample passes through dozens of small functions, and inlining them all saves a sixth of the time.
[[gnu::flatten]] void GpuWatch::add(Moment at, const Sample& sample, std::vector<Tick>& waiting) {
  if (!accepts(at)) return;
  Tick& tick = waiting.emplace_back(at, context_.run.lifetime.period(at), sample);
  ticks_.read(tick);
  if (sample.process_count) {
    // The gate's last sample may come without its process list. Any other sample that counts more processes
    // than were listed shows that an event is missing.
    const bool has_its_list = listed_count_ || tick.period != Period::before;
    if (has_its_list && sample.process_count->value > static_cast<double>(listed_count_.value_or(0)))
      damaged_ = true;
    if (tick.period != Period::before) tick.previous_list = count_list(at);
  }
  if (!sample.process_count.is(Missing::not_read)) looked_at_ = at;
  cover(tick);
  usage_.add(tick);
  if (tick.period == Period::after && is_full_snapshot(sample)) closing_snapshot_at_ = at;
}

[[gnu::flatten]] void GpuWatch::pass_on(std::vector<Tick>& waiting) {
  for (const Tick& tick : waiting) conditions_.add(tick);
  for (const auto& rule : rules_) rule->on_ticks(waiting, context_.roster.processes());
  waiting.clear();
}

void GpuWatch::cover(const Tick& tick) {
  const Sample& sample = tick.sample;
  const Window& window = context_.run.window;
  const Coverage::Pace& pace = ticks_.sample_pace();
  const auto activity = rests_.add(tick, pace);
  Coverage::note(context_.coverages, activity, pace, window);

  context_.coverage(Needed::memory).add(tick.at, sample.memory_used, pace, window);
  if (!sample.process_count.is(Missing::not_read))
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

void GpuWatch::add(Moment at, const ProcessesListed& listed, int new_processes_elsewhere) {
  if (!accepts(at)) return;
  listed_count_ = listed.processes.size();
  note_source_of(listed, context_.info);
  if (!context_.run.lifetime.start) {
    opening_list_ = listed;
    return;
  }
  update_roster(at, listed, new_processes_elsewhere);
  show_processes(at);
}

void GpuWatch::update_roster(Moment at, const ProcessesListed& listed, int new_processes_elsewhere) {
  context_.managed_memory = listed.managed_memory.value_or(Bytes{0});
  context_.roster.update({.at = at,
                          .processes = listed.processes,
                          .display_active = context_.info.display_active,
                          .opening = context_.run.lifetime.period(at) == Period::before,
                          .device_holders = listed.own_device_holders.value_or(0),
                          .ended_holders = listed.own_ended_holders,
                          .new_processes_elsewhere = new_processes_elsewhere,
                          .clients = listed.own_clients},
                         context_.run.policy, context_.node.identity);
}

std::optional<Moment> GpuWatch::count_list(Moment at) {
  if (had_closing_list_) return std::nullopt;
  const Period period = context_.run.lifetime.period(at);
  had_closing_list_ = period == Period::after;
  Span& step = context_.list_step;
  if (at > step.last) step = {period == Period::before ? at : step.last, at};
  usage_.add(context_.roster.processes());
  return step.first;
}

void GpuWatch::show_processes(Moment at) {
  const auto previous = count_list(at);
  if (!previous) return;
  const Period period = context_.run.lifetime.period(at);
  for (const auto& rule : rules_) rule->on_processes({*previous, at}, period, context_.roster.processes());
}

void GpuWatch::add(Moment at, const SettingsRead& read) {
  if (!accepts(at)) return;
  for (const Setting& setting : read.settings)
    if (setting.name == application_clock_setting && setting.clock)
      context_.application_clock = setting.clock;
  if (const auto limit = power_limit_in_force(read.settings)) context_.power_limit = limit;
  context_.settings_held_until = at - read.since_last_read.value_or(usual_time_between_settings);
  for (const auto& rule : rules_) rule->on_settings(at, context_.run.lifetime.period(at), read.settings);
}

// A fault is timed when it is fetched, so one from the run's last moments comes with the closing snapshot.
void GpuWatch::add(Moment at, const Fault& fault) {
  if (context_.run.lifetime.period(at) == Period::before ||
      (closing_snapshot_at_ && at > *closing_snapshot_at_))
    return;
  conditions_.add(fault);
  for (const auto& rule : rules_) rule->on_fault(at, fault);
}

void GpuWatch::add(Moment at, const Trouble& trouble) {
  for (const auto& rule : rules_) rule->on_trouble(at, context_.run.lifetime.period(at), trouble);
}

void GpuWatch::add(Moment at, const HostSampled& host) {
  for (const auto& rule : rules_) rule->on_host(at, context_.run.lifetime.period(at), host);
}

void GpuWatch::close() {
  conditions_.close();
  for (const auto& [reading, name] : names(Needed{})) {
    Coverage& coverage = context_.coverage(reading);
    coverage.close(ticks_.pace(reading), context_.run.window);
    if (reading == Needed::throttle_reasons && latest_ && !reasons_were_read_) coverage.excuse();
  }
}

void GpuWatch::conclude(Findings& findings) {
  // The rules are freed at once, so that the summary of a large job can grow into their memory.
  for (const auto& rule : std::exchange(rules_, {})) rule->conclude(findings);
}

}  // namespace gputare
