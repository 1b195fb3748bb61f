#include <fmt/format.h>

#include "base/quantity_text.hpp"
#include "base/stats/histogram.hpp"
#include "judge/verdict/rules/rules.hpp"

namespace gputare::rules {
namespace {

class PowerCapped final : public Rule {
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

std::unique_ptr<Rule> power_capped(const GpuContext& gpu) { return std::make_unique<PowerCapped>(gpu); }

}  // namespace gputare::rules
