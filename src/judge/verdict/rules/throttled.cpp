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
    if (tick.period == Period::during) {
      sampled_inside_ = true;
      if (flagged) {
        extend(flagged_, tick.at);
        flagged_time_ += tick.weight;
      }
    } else {
      flagged_around_ = flagged || (tick.period == Period::after && flagged_around_);
    }
    const auto step = counter_.step(tick.at, tick.period, counter);
    if (!step || step->growth <= 0s) return false;
    extend(counted_, step->span);
    counted_time_ += std::min(step->growth, step->span.length());
    return true;
  }

  [[nodiscard]] bool is_only_counted() const { return !flagged_ && !flagged_around_; }

  /// When the slowdown happened, if it did.
  [[nodiscard]] std::optional<Span> when(const GpuContext& gpu) const {
    if (flagged_) return flagged_;
    if (counted_ && counted_time_ >= gpu.thresholds().throttled_time) return counted_;
    if (flagged_around_ && !sampled_inside_) return gpu.run.window.whole();
    return std::nullopt;
  }

  [[nodiscard]] std::string duration_text() const {
    const Seconds time = counted_ ? counted_time_ : flagged_time_;
    if (time <= 0s) return "";
    return time < 100ms ? fmt::format(" for {:.0f} ms", std::ceil(time / 1ms)) : " for " + to_text(time);
  }

 private:
  Counter<Seconds> counter_;
  std::optional<Span> flagged_;
  std::optional<Span> counted_;
  Seconds flagged_time_{0};
  Seconds counted_time_{0};
  bool flagged_around_ = false;
  bool sampled_inside_ = false;
};

class Throttled final : public Rule {
 public:
  explicit Throttled(const GpuContext& gpu) : gpu_(gpu) {}

  [[gnu::flatten]] void on_tick(const Tick& tick) override {
    const bool counted = heat_.add(tick, ThrottleReasons::thermal, tick.sample.thermal_time);
    brake_.add(tick, ThrottleReasons::power_brake, tick.sample.power_brake_time);
    if (const auto& temperature = tick.sample.temperature;
        temperature && (counted || tick.period == Period::during))
      hottest_ = std::max(hottest_.value_or(*temperature), *temperature);
    if (tick.period != Period::during) return;
    note_clock(tick, counted);

    if (!tick.has_reason(ThrottleReasons::hardware_slowdown) ||
        tick.has_reason(ThrottleReasons::thermal | ThrottleReasons::power_brake)) {
      bare_stretch_.reset();
      return;
    }
    extend(bare_stretch_, tick.at);
    if (bare_stretch_->length() >= gpu_.thresholds().hardware_slowdown_time) extend(bare_, *bare_stretch_);
  }

  void conclude(Findings& findings) override {
    if (const auto when = heat_.when(gpu_); when && is_counter_alone()) {
      findings.add({.rule = RuleId::throttled,
                    .cause = "thermal-counter",
                    .when = when,
                    .message = fmt::format("its thermal counter ran{}, but at up to {} it was far from its "
                                           "limit, and its clock did not fall",
                                           heat_.duration_text(), to_text(hottest_.value_or(Celsius{0}))),
                    .only_a_note = true});
    } else if (when) {
      findings.add({.rule = RuleId::throttled,
                    .cause = "thermal",
                    .when = when,
                    .message = fmt::format("thermal slowdown{}{}", heat_.duration_text(),
                                           hottest_ ? ", at up to " + to_text(*hottest_) : ""),
                    .next_step = cooling_advice(),
                    .sag = SagCause::heat});
    }
    if (const auto when = brake_.when(gpu_)) {
      findings.add({RuleId::throttled, "power-brake", when,
                    fmt::format("the power brake{} slowed it{}",
                                gpu_.info.vendor == Vendor::amd ? " (PROCHOT)" : "", brake_.duration_text()),
                    "have the host's power supply checked; the signal comes from outside the GPU"});
    }
    if (bare_) {
      findings.add({RuleId::throttled, "hardware-slowdown", bare_,
                    "a lasting hardware slowdown cut its clock",
                    "have the GPU's cooling and power supply checked"});
    }
  }

 private:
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
  std::optional<Span> bare_;
};

class PowerCapped final : public Rule {
 public:
  explicit PowerCapped(const GpuContext& gpu) : gpu_(gpu) {}

  [[gnu::flatten]] void on_tick(const Tick& tick) override {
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
