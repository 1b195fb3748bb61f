#include "commands/validate/field_test.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/quantity_text.hpp"
#include "commands/validate/expectation.hpp"
#include "commands/validate/plan.hpp"

namespace gputare::validate {
namespace {

constexpr double least_whole_stretch = 0.6;
/// A process may be at work for this long before a list shows it.
constexpr Seconds time_to_be_listed = 1s;

bool is_refusal(const Reading<double>& reading) {
  return reading.is(Missing::not_supported) || reading.is(Missing::no_permission) ||
         reading.is(Missing::in_use);
}

bool is_in_range(const Measurement& point) {
  return point.measured && point.least && *point.measured >= *point.least &&
         *point.measured <= point.most.value_or(*point.measured);
}

/// A starved host leaves gaps between kernels, and the mean of the stretch then says little of its end.
bool has_stumbled(const LoadApplied& load) {
  constexpr double steady = 0.9;
  const double ordered = load.kind == LoadKind::duty_cycle ? load.level.value : 1;
  return load.busy > Ratio{0} && load.kind != LoadKind::memory && load.busy.value < steady * ordered;
}

Error disturbance_by(const std::string& who) {
  return {fmt::format("{} used the GPU meanwhile, so its readings prove nothing", who),
          "validate again when it has gone; gputare who shows it"};
}

/// The energy counter's rate, as if it were a sensor of power. It takes a few of the counter's steps.
std::vector<Observation> energy_rates(std::span<const Observation> seen) {
  constexpr std::size_t apart = 3;
  std::vector<Observation> rates;
  for (std::size_t at = apart; at < seen.size(); ++at) {
    const Observation& first = seen[at - apart];
    const Seconds span = seen[at].at - first.at;
    if (first.energy && seen[at].energy && span > 0s)
      rates.push_back({after(first.at, span / 2), (*seen[at].energy - *first.energy).value / span.count()});
  }
  return rates;
}

struct Crossing {
  Seconds lag;
  /// How long the sensor was seen to be behind. A gap in gputare's own sampling is no lag of the sensor's.
  Seconds at_least;
};

/// When a sensor first came nearer to `to` than to `from`.
std::optional<Crossing> find_crossing(std::span<const Observation> seen, Time start, double from, double to) {
  Time last_behind = start;
  for (const Observation& one : seen) {
    if (one.value && std::abs(*one.value - to) <= std::abs(*one.value - from))
      return Crossing{std::max<Seconds>(one.at - start, 0s), last_behind - start};
    last_behind = one.at;
  }
  return std::nullopt;
}

}  // namespace

FieldTest::FieldTest(const Trial& trial, int place, const GpuTrace& gpu)
    : trial_(trial),
      gpu_(gpu),
      check_{.trial = place, .field = trial.field, .named = trial.named, .gpu = gpu.info} {}

void FieldTest::begin_step(Time ordered, const StepOrdered& step) {
  end_step();
  now_ = {step, ordered};
  began_ = began_.value_or(ordered);
}

bool FieldTest::is_done_with_step() const {
  return !now_ || has_dropped_out() ||
         (now_->stretches >= now_->step.stretches && (!now_->pending || is_decided()));
}

void FieldTest::end_step() {
  const auto ended = std::exchange(now_, std::nullopt);
  if (!ended || ended->matched || !ended->pending || is_decided()) return;
  check_.disturbed = last_foreign_process_.has_value();
  spoiled_by_ = last_foreign_process_ ? disturbance_by(*last_foreign_process_)
                                      : Error{"too few readings arrived under a steady load",
                                              "look for a slow driver or a busy host: gputare status"};
}

std::optional<Measurement> FieldTest::take(const LoadApplied& load) {
  if (!now_ || load.step != now_->step.step) return std::nullopt;
  if (load.error) why_not_ = Error{"the load failed"};
  check_.load_failed = check_.load_failed || load.error;
  if (has_dropped_out() || load.end <= load.start || (trial_.loads && !gpu_.worker)) return std::nullopt;
  now_->start = now_->start.value_or(load.start);
  check_.duration = load.end - *began_;

  if (load.end - load.start < now_->step.stretch * least_whole_stretch) {
    if (now_->stretches > 0 && now_->step.level > Ratio{0} && !truths_.empty()) truths_.back().end = load.end;
    return std::nullopt;
  }
  Measurement point = read_stretch(trial_, now_->step, load, gpu_, *now_->start);
  if (point.expected && point.level > Ratio{0}) truths_.push_back({load.start, load.end, *point.expected});
  if (is_refusal(point.measured) && trial_.judges) {
    note_unsupported(point.measured.error());
    return std::nullopt;
  }
  point.mark = mark(point, load);
  const double length = Seconds{load.end - load.start}.count();
  if (load.flop) point.flop_rate = load.flop->value / length;
  if (load.moved) point.byte_rate = load.moved->value / length;
  ++now_->stretches;
  const bool is_final = point.mark == Mark::matched || point.mark == Mark::missed;
  now_->pending = is_final || point.mark == Mark::unjudged ? std::nullopt : std::optional{point.mark};
  if (is_final || !trial_.judges) check_.points.push_back(point);
  return point.role == StepRole::aftermath ? std::nullopt : std::optional{point};
}

void FieldTest::note_unsupported(Missing why) {
  const auto& counters = gpu_.counters;
  check_.counters_taken = why == Missing::in_use;
  if (number_of(trial_.field) && counters && counters->error) {
    why_not_ = counters->error;
  } else if (why == Missing::in_use) {
    why_not_ = Error{"another profiler has taken the counters"};
  } else {
    why_not_ = Error{why == Missing::no_permission ? "the driver does not permit this reading"
                                                   : "this GPU does not offer this reading"};
  }
}

Mark FieldTest::mark(const Measurement& point, const LoadApplied& load) {
  if (!trial_.judges || now_->stretches < now_->step.unjudged || point.role == StepRole::aftermath)
    return Mark::unjudged;
  if (point.measured.is(Missing::not_read)) return Mark::settling;
  // The energy counter needs a window full of samples.
  if (point.measured && !point.least) return trial_.field == Field::power ? Mark::settling : Mark::unjudged;
  if (!is_in_range(point)) return mark_miss(point, load);

  if (!std::exchange(now_->matched, true)) measure_lag(point, load.end);
  now_->misses = 0;
  proven_ = proven_ || (point.expected && (point.level > Ratio{0} || !trial_.loads));
  return Mark::matched;
}

Mark FieldTest::mark_miss(const Measurement& point, const LoadApplied& load) {
  const Time window_start = after(load.end, -reading_window(trial_.field, load.end - load.start));
  // Without a load of gputare's, another process's load is what the user means to watch.
  if (auto who = trial_.loads ? gpu_.foreign_process_between(after(window_start, -trial_.max_lag), load.end)
                              : std::nullopt) {
    last_foreign_process_ = std::move(who);
    return Mark::disturbed;
  }
  if (window_start - *now_->start < trial_.max_lag) return Mark::settling;
  if (point.measured && has_stumbled(load)) return Mark::settling;
  // Where samples are scarce, the reading may be older than its window.
  if (gpu_.between(after(*now_->start, trial_.max_lag), load.end).empty()) return Mark::settling;
  if (++now_->misses <= allowed_misses(trial_)) return Mark::retried;
  if (!is_decided()) {
    failure_ = point;
    failed_at_ = load.end;
  }
  return Mark::missed;
}

void FieldTest::measure_lag(const Measurement& point, Time end) {
  const auto before = gpu_.between({}, now_->ordered);
  if (!trial_.loads || before.empty() || !before.back().value ||
      gpu_.foreign_process_between(after(now_->ordered, -trial_.max_lag), end))
    return;
  const double from = *before.back().value;
  const double to = *point.measured + baseline(trial_, gpu_);
  if (std::abs(to - from) <= least_change(point.unit, std::max(from, to) - baseline(trial_, gpu_))) return;

  const auto note = [&](std::span<const Observation> seen) {
    const auto crossing = find_crossing(seen, *now_->start, from, to);
    if (!crossing) return;
    check_.lag = std::max(check_.lag.value_or(0s), crossing->lag);
    if (crossing->at_least > trial_.max_lag && !is_decided()) too_late_ = crossing->lag;
  };
  note(gpu_.between(now_->ordered, end));
  if (trial_.field == Field::power) note(energy_rates(gpu_.between(now_->ordered, end)));
}

Error FieldTest::why_unproven() const {
  if (!trial_.loads)
    return {"with no load there is nothing to expect", "give --match-value, or --min-value and --max-value"};
  if (trial_.field == Field::power && !check_.points.empty())
    return {"its power rises under load, but it has no energy counter to hold that against"};
  if (trial_.field == Field::clock) return {"the load could not count its cycles"};
  return {"the load gave no figure to hold it against"};
}

FieldCheck FieldTest::conclude() {
  end_step();
  if (const auto who = failure_ && trial_.loads
                           ? gpu_.foreign_process_between(failed_at_, after(failed_at_, time_to_be_listed))
                           : std::nullopt) {
    failure_.reset();
    check_.disturbed = true;
    spoiled_by_ = disturbance_by(*who);
  }
  const auto obstacle = why_untried(trial_, gpu_);
  check_.load_failed = check_.load_failed || (gpu_.worker && gpu_.worker->error);
  if (has_failed()) {
    check_.result = CheckResult::failed;
    if (too_late_)
      check_.reason = {
          fmt::format("it is {} late, and the limit is {}", to_text(*too_late_), to_text(trial_.max_lag)),
          "if that will do, raise --max-lag"};
  } else if (obstacle || why_not_ || spoiled_by_) {
    check_.reason = obstacle ? *obstacle : why_not_.value_or(spoiled_by_.value_or(Error{}));
  } else if (!trial_.judges || proven_) {
    check_.result = trial_.judges ? CheckResult::passed : CheckResult::unjudged;
  } else {
    check_.reason = why_unproven();
  }
  return std::move(check_);
}

}  // namespace gputare::validate
