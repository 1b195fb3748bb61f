#include <fmt/format.h>

#include <cmath>

#include "base/quantity_text.hpp"
#include "base/stats/statistics.hpp"
#include "judge/verdict/rule.hpp"
#include "judge/verdict/window.hpp"

namespace gputare::rules {
namespace {

/// Follows one kind of slowdown by its reason bits, and by its counter, which also covers the time between
/// samples.
class Slowdown {
 public:
  /// Returns whether the counter has grown since the tick before.
  bool add(const Tick& tick, std::uint64_t mask, const Reading<Seconds>& counter) {
    const bool flagged = tick.has_reason(mask);
    const bool is_inside = tick.period == Period::during;
    flagged_.follow({tick.since, tick.at}, flagged && is_inside, tick.weight);
    if (is_inside) {
      sampled_inside_ = true;
    } else {
      flagged_around_ = flagged || (tick.period == Period::after && flagged_around_);
    }
    const auto step = counter_.step(tick.at, tick.period, counter);
    if (!step || step->growth <= 0s) return false;
    const Seconds growth = std::min(step->growth, step->span.length());
    counted_.add(step->span, growth);
    counted_time_ += growth;
    return true;
  }

  [[nodiscard]] bool is_only_counted() const { return flagged_.empty() && !flagged_around_; }

  /// The slowdowns. Each one's time is by the counter, where that has grown.
  [[nodiscard]] Occurrences find(const GpuContext& gpu) const {
    Occurrences all;
    const bool counts = counted_time_ >= gpu.thresholds().throttled_time;
    for (const Occurrence& each : flagged_) all.add(each.span, counts ? 0s : each.time);
    if (counts) all.add(counted_);
    if (all.empty() && flagged_around_ && !sampled_inside_) all.add(gpu.run.window.whole());
    return all;
  }

  [[nodiscard]] Seconds counted_time() const { return counted_time_; }

 private:
  Counter<Seconds> counter_;
  Occurrences flagged_;
  Occurrences counted_;
  Seconds counted_time_{0};
  bool flagged_around_ = false;
  bool sampled_inside_ = false;
};

std::string for_how_long(Seconds time) {
  if (time <= 0s) return "";
  return time < 100ms ? fmt::format(" for {:.0f} ms", std::ceil(time / 1ms)) : " for " + to_text(time);
}

class Throttled final : public GpuRule<Throttled> {
 public:
  explicit Throttled(const GpuContext& gpu) : gpu_(gpu) {}

  void on_tick(const Tick& tick) override {
    const bool counted = heat_.add(tick, ThrottleReasons::thermal, tick.sample.thermal_time);
    brake_.add(tick, ThrottleReasons::power_brake, tick.sample.power_brake_time);
    if (const auto& temperature = tick.sample.temperature;
        temperature && (counted || tick.period == Period::during))
      hottest_ = std::max(hottest_.value_or(*temperature), *temperature);
    const bool is_inside = tick.period == Period::during;
    if (is_inside) note_clock(tick, counted);
    follow_hardware_slowdown(tick,
                             is_inside && tick.has_reason(ThrottleReasons::hardware_slowdown) &&
                                 !tick.has_reason(ThrottleReasons::thermal | ThrottleReasons::power_brake));
  }

  void conclude(Findings& findings) override {
    report_heat(findings, heat_.find(gpu_));
    for (const Occurrence& each : brake_.find(gpu_)) {
      findings.add({RuleId::throttled, "power-brake", each.span,
                    fmt::format("the power brake{} slowed it{}",
                                gpu_.info.vendor == Vendor::amd ? " (PROCHOT)" : "", for_how_long(each.time)),
                    "have the host's power supply checked; the signal comes from outside the GPU"});
    }
    for (const Occurrence& each : bare_) {
      findings.add({RuleId::throttled, "hardware-slowdown", each.span,
                    "a lasting hardware slowdown cut its clock",
                    "have the GPU's cooling and power supply checked"});
    }
  }

 private:
  void follow_hardware_slowdown(const Tick& tick, bool is_bare) {
    if (is_bare && !bare_stretch_) bare_after_ = tick.since;
    if (is_bare) extend(bare_stretch_, tick.at);
    if (bare_stretch_ && bare_stretch_->length() >= gpu_.thresholds().hardware_slowdown_time)
      bare_.add(Span{bare_after_, tick.at});
    if (!is_bare) bare_stretch_.reset();
  }

  void report_heat(Findings& findings, const Occurrences& slowdowns) const {
    if (!slowdowns.empty() && is_counter_alone()) {
      return findings.add(
          {.rule = RuleId::throttled,
           .cause = "thermal-counter",
           .when = slowdowns.whole(),
           .message = fmt::format("its thermal counter ran{}, but at up to {} it was far from its "
                                  "limit, and its clock did not fall",
                                  for_how_long(heat_.counted_time()), to_text(hottest_.value_or(Celsius{0}))),
           .only_a_note = true});
    }
    for (const Occurrence& each : slowdowns) {
      findings.add({.rule = RuleId::throttled,
                    .cause = "thermal",
                    .when = each.span,
                    .message = fmt::format("thermal slowdown{}{}", for_how_long(each.time),
                                           hottest_ ? ", at up to " + to_text(*hottest_) : ""),
                    .next_step = cooling_advice(),
                    .sag = SagCause::heat});
    }
  }

  // A GB200's thermal counter has been seen to run with its power cap's, so a fall at that limit says
  // nothing.
  void note_clock(const Tick& tick, bool counted) {
    const auto& clock = tick.sample.clock;
    if (!tick.busy || !clock) return;
    highest_clock_ = std::max(highest_clock_, *clock);
    if (counted && !tick.at_power_limit) lowest_counted_clock_ = std::min(lowest_counted_clock_, *clock);
  }

  /// NVIDIA's counter also grows on cool and healthy GPUs. On AMD the counter is all that there is to go by.
  [[nodiscard]] bool is_counter_alone() const {
    const Thresholds& thresholds = gpu_.thresholds();
    const Celsius limit = gpu_.info.temperature_limit.value_or(thresholds.assumed_temperature_limit);
    const bool is_cool = hottest_ && *hottest_ + thresholds.thermal_margin <= limit;
    const bool is_level = lowest_counted_clock_ >= highest_clock_ * (1 - thresholds.clock_move.value);
    return gpu_.info.vendor == Vendor::nvidia && heat_.is_only_counted() && is_cool && is_level;
  }

  [[nodiscard]] std::string cooling_advice() const {
    const bool starts_cool = gpu_.run.policy.gate.max_temperature && !gpu_.run.gate_skipped;
    return fmt::format("check the cooling{}, or {}",
                       starts_cool ? "" : ", start cooler with --max-temperature",
                       gpu_.lock() ? "lock at a lower clock" : "draw less power with --lock-clocks");
  }

  const GpuContext& gpu_;
  Slowdown heat_;
  Slowdown brake_;
  std::optional<Celsius> hottest_;
  Megahertz highest_clock_{0};
  Megahertz lowest_counted_clock_{INFINITY};
  std::optional<Span> bare_stretch_;
  /// The time of the sample before that stretch.
  Moment bare_after_{0};
  Occurrences bare_;
};

class PowerCapped final : public GpuRule<PowerCapped> {
 public:
  explicit PowerCapped(const GpuContext& gpu) : gpu_(gpu) {}

  void on_tick(const Tick& tick) override {
    if (tick.period != Period::during) return;
    const Reading<Megahertz>& clock = tick.sample.clock;
    // The clock can sink before utilization, which lags, has begun to read busy.
    if (clock && !when_) peak_before_ = std::max(peak_before_, *clock);
    if (!tick.busy) return;
    busy_time_ += tick.weight;
    if (!tick.at_power_limit) return;
    capped_time_ += tick.weight;
    extend(when_, tick.at);
    if (clock) capped_clocks_.add(clock->value, tick.weight.count());
  }

  void conclude(Findings& findings) override {
    if (!when_ || !gpu_.is_fixed_power()) return;
    if (capped_time_ <= busy_time_ * gpu_.thresholds().power_capped_share.value) return;
    findings.add(
        {RuleId::power_capped, "power-limit", when_,
         fmt::format("held at the {}power limit for {} of the busy time{}",
                     gpu_.power_limit ? to_text(*gpu_.power_limit) + " " : "",
                     to_text(Ratio{capped_time_ / busy_time_}), drift_text()),
         gpu_.settings().power_limit ? "" : "for a steady clock, lock below that with --lock-clocks"});
  }

 private:
  [[nodiscard]] std::string drift_text() const {
    const auto median = capped_clocks_.median();
    if (!median) return "";
    const Megahertz capped{*median};
    // At the limit the clock hunts by a few percent, which is no fall.
    if (capped >= peak_before_ * (1 - gpu_.thresholds().clock_move.value)) return ", at " + to_text(capped);
    return fmt::format("; the clock fell from {:.0f} to {}", peak_before_.value, to_text(capped));
  }

  const GpuContext& gpu_;
  Seconds busy_time_{0};
  Seconds capped_time_{0};
  std::optional<Span> when_;
  Megahertz peak_before_{0};
  Histogram capped_clocks_;
};

}  // namespace

std::unique_ptr<Rule> throttled(const GpuContext& gpu) { return std::make_unique<Throttled>(gpu); }

std::unique_ptr<Rule> power_capped(const GpuContext& gpu) { return std::make_unique<PowerCapped>(gpu); }

}  // namespace gputare::rules
