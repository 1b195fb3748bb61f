#include <fmt/format.h>

#include <cmath>
#include <deque>

#include "base/quantity_text.hpp"
#include "stats/histogram.hpp"
#include "verdict/rules/rules.hpp"

namespace gputare::rules {
namespace {

enum class SagCause { none_given, power_limit, heat, power_brake, hardware_slowdown, sync_boost };
constexpr std::size_t cause_count = 6;

SagCause cause_of(const Tick& tick) {
  if (tick.has_reason(ThrottleReasons::thermal)) return SagCause::heat;
  if (tick.has_reason(ThrottleReasons::power_brake)) return SagCause::power_brake;
  if (tick.at_power_limit) return SagCause::power_limit;
  if (tick.has_reason(ThrottleReasons::hardware_slowdown)) return SagCause::hardware_slowdown;
  if (tick.has_reason(ThrottleReasons::sync_boost)) return SagCause::sync_boost;
  return SagCause::none_given;
}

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

struct BusySample {
  Moment at;
  Seconds weight;
  Megahertz clock;
  SagCause cause;
  bool opens_stretch;
};

/// The busy time spent on one side of the lock.
struct Departure {
  Seconds time{0};
  std::optional<Span> when;
  Histogram clocks;
  std::array<Seconds, cause_count> time_by_cause{};

  void add(const BusySample& sample) {
    time += sample.weight;
    extend(when, sample.at);
    clocks.add(sample.clock.value, sample.weight.count());
    time_by_cause.at(static_cast<std::size_t>(sample.cause)) += sample.weight;
  }
  [[nodiscard]] SagCause main_cause() const {
    return static_cast<SagCause>(std::ranges::max_element(time_by_cause) - time_by_cause.begin());
  }
};

// Utilization lags, so near either end of a busy stretch a low clock may be that of a GPU that is waking
// up, or idle already. Samples therefore wait until it is known how near an end they lie.
class ClockOffLock final : public Check {
 public:
  explicit ClockOffLock(const GpuCase& gpu) : gpu_(gpu) {}

  void on_tick(const Tick& tick) override {
    if (!gpu_.lock() || tick.place != Place::during || !tick.sample.busy) return;
    if (!tick.busy) return end_stretch();
    if (!tick.sample.clock) return;

    waiting_.push_back({tick.at, tick.weight, *tick.sample.clock, cause_of(tick), !stretch_});
    extend(stretch_, tick.at);
    reached_lock_ = reached_lock_ || !is_low(*tick.sample.clock);
    while (waiting_.size() > most_waiting || tick.at - waiting_.front().at > 2 * edge()) {
      weigh(waiting_.front());
      waiting_.pop_front();
    }
  }

  void conclude(Findings& findings) override {
    if (!gpu_.lock()) return;
    end_stretch();
    if (below_.time + above_.time > busy_time_ * gpu_.thresholds().off_lock_share.value) {
      if (below_.when) report_below(findings);
      if (above_.when) report_above(findings);
    } else if (!verified_) {
      const bool readable =
          gpu_.coverage(Needed::clock).had_value() && gpu_.coverage(Needed::busy).had_value();
      findings.add({Rule::lock_unverified, "no-busy-sample", std::nullopt,
                    fmt::format("the {} was not checked: {}", lock_text(),
                                readable ? "the GPU was never busy for long enough"
                                         : "the clock or the utilization could not be read")});
    }
  }

 private:
  /// Only a record whose times stand still comes near this.
  static constexpr std::size_t most_waiting = 10'000;

  [[nodiscard]] Seconds edge() const { return std::max<Seconds>(gpu_.thresholds().busy_edge, 0s); }
  [[nodiscard]] bool is_low(Megahertz clock) const {
    return *gpu_.lock() - clock > gpu_.tolerance(*gpu_.lock());
  }
  [[nodiscard]] bool is_high(Megahertz clock) const {
    return clock - *gpu_.lock() > gpu_.tolerance(*gpu_.lock());
  }

  void end_stretch() {
    for (const BusySample& sample : waiting_) weigh(sample);
    waiting_.clear();
    stretch_.reset();
    reached_lock_ = false;
  }

  [[nodiscard]] bool lag_explains(const BusySample& sample) const {
    const bool at_head = sample.at - stretch_->first < edge();
    const bool at_tail = stretch_->last - sample.at < edge();
    if (!at_head && !at_tail) return false;
    // The readings of one sample are not taken at one instant.
    if (sample.opens_stretch || sample.at == stretch_->last) return true;
    // Neither a clock above the lock nor one that is being held down is that of an idle GPU. But idle
    // GPUs also name the power limit, at a clock far lower than that limit would give.
    const bool held_down =
        sample.cause == SagCause::power_limit
            ? sample.clock > *gpu_.lock() * 0.5
            : sample.cause != SagCause::none_given && sample.cause != SagCause::hardware_slowdown;
    if (is_high(sample.clock) || held_down) return false;
    // A clock that never arrives at the lock was not on its way there.
    return at_tail || reached_lock_ || stretch_->length() < 1.5 * edge();
  }

  void weigh(const BusySample& sample) {
    busy_time_ += sample.weight;
    const bool low = is_low(sample.clock);
    const bool meant_to_sag = low && sample.cause == SagCause::power_limit && gpu_.is_fixed_power();
    if (meant_to_sag || (!low && !is_high(sample.clock))) {
      verified_ = true;
    } else if (!lag_explains(sample)) {
      (low ? below_ : above_).add(sample);
    }
  }

  /// AMD's determinism mode sets only an upper limit.
  [[nodiscard]] std::string lock_text() const {
    return fmt::format("{} {}", to_text(*gpu_.lock()), gpu_.info.vendor == Vendor::amd ? "ceiling" : "lock");
  }

  [[nodiscard]] std::string departure_text(const Departure& departure, std::string_view side) const {
    return fmt::format("ran at {}, {} the {}, for {} of the busy time",
                       to_text(Megahertz{departure.clocks.median().value_or(0)}), side, lock_text(),
                       to_text(Ratio{departure.time / busy_time_}));
  }

  [[nodiscard]] std::string lock_is_gone_advice() const {
    return gpu_.own_lock
               ? "find what else sets this GPU's clocks, and run again"
               : "check the lock that --expect-clocks names, or have gputare make it with --lock-clocks";
  }

  void report_below(Findings& findings) const {
    const SagCause cause = below_.main_cause();
    const double held = std::floor(below_.clocks.quantile(0.05).value_or(0) * 0.95 / 10) * 10;
    std::string advice;
    if (cause == SagCause::power_limit ||
        (cause == SagCause::none_given && gpu_.info.vendor == Vendor::amd)) {
      advice = fmt::format("lock at a clock that this load can hold, such as {}{:.0f}{}",
                           gpu_.own_lock ? "--lock-clocks " : "", held, gpu_.own_lock ? "" : " MHz");
    } else if (cause == SagCause::none_given) {
      advice = lock_is_gone_advice();
    }
    findings.add({Rule::clock_off_lock, fmt::format("below, {}", explain_sag(cause)), below_.when,
                  fmt::format("{}, {}", departure_text(below_, "below"), explain_sag(cause)), advice});
  }

  void report_above(Findings& findings) const {
    findings.add(
        {Rule::clock_off_lock, "above", above_.when, departure_text(above_, "above"), lock_is_gone_advice()});
  }

  const GpuCase& gpu_;
  std::optional<Span> stretch_;
  bool reached_lock_ = false;
  std::deque<BusySample> waiting_;

  Seconds busy_time_{0};
  bool verified_ = false;
  Departure below_;
  Departure above_;
};

}  // namespace

std::unique_ptr<Check> clock_off_lock(const GpuCase& gpu) { return std::make_unique<ClockOffLock>(gpu); }

}  // namespace gputare::rules
