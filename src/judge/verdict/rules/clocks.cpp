#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "base/quantity_text.hpp"
#include "judge/verdict/clocks/free_clock.hpp"
#include "judge/verdict/clocks/locked_clock.hpp"
#include "judge/verdict/rule.hpp"

namespace gputare::rules {
namespace {

using namespace gputare::clocks;

class Clocks final : public GpuRule<Clocks> {
 public:
  explicit Clocks(const GpuContext& gpu) : gpu_(gpu) {}

  void on_tick(const Tick& tick) override {
    if (tick.period != Period::during || tick.is_extra) return;
    choose_rules();
    graphics_.add(tick, tick.sample.clock);
    if (locked_memory_) memory_.add(tick, tick.sample.memory_clock);
  }

  void conclude(Findings& findings) override {
    choose_rules();
    graphics_.flush();
    memory_.flush();
    if (locked_) locked_->conclude(findings);
    if (locked_memory_) locked_memory_->conclude(findings);
    if (free_) free_->conclude(findings);
  }

 private:
  /// The locks are known only once CMD has started.
  void choose_rules() {
    if (std::exchange(has_chosen_, true)) return;
    if (gpu_.runs_free()) free_ = std::make_unique<FreeClock>(gpu_);
    if (gpu_.lock() || gpu_.settings().locks_clock())
      locked_ = std::make_unique<LockedClock>(gpu_, Domain::graphics);
    if (gpu_.settings().memory_clock) locked_memory_ = std::make_unique<LockedClock>(gpu_, Domain::memory);
  }

  const GpuContext& gpu_;
  bool has_chosen_ = false;
  std::unique_ptr<FreeClock> free_;
  std::unique_ptr<LockedClock> locked_;
  std::unique_ptr<LockedClock> locked_memory_;
  Readings graphics_{gpu_, [this](const ClockReading& reading) {
                       if (free_) free_->add(reading);
                       if (locked_) locked_->add(reading);
                     }};
  Readings memory_{gpu_, [this](const ClockReading& reading) { locked_memory_->add(reading); }};
};

class SlowMemoryClock final : public GpuRule<SlowMemoryClock> {
 public:
  explicit SlowMemoryClock(const GpuContext& gpu) : gpu_(gpu) {}

  void on_tick(const Tick& tick) override {
    const Reading<Megahertz>& clock = tick.sample.memory_clock;
    if (!clock || *clock == Megahertz{0} || tick.is_extra) return;
    highest_ = std::max(highest_, *clock);
    if (!wants_fast_memory(tick)) return stretch_.reset();
    if (!stretch_ || is_slow(*clock) != is_slow(stretch_->clock)) stretch_ = {{tick.at, tick.at}, *clock};
    stretch_->when.last = tick.at;
    stretch_->clock = std::max(stretch_->clock, *clock);
    if (stretch_->when.length() <= gpu_.thresholds().slow_clock_time) return;
    const Span around{stretch_->when.first - gpu_.node.interval, tick.at + gpu_.node.interval};
    if (is_slow(stretch_->clock)) slow_.add({around, 0s, stretch_->clock.value, stretch_->clock.value});
    // The slowest stretch is kept whatever its clock is, since a higher top clock may yet be seen.
    if (!slowest_ || stretch_->clock <= slowest_->clock) slowest_.emplace(Stretch{around, stretch_->clock});
  }

  void conclude(Findings& findings) override {
    if (!slowest_ || !is_slow(slowest_->clock) || is_meant()) return;
    slow_.add({slowest_->when, 0s, slowest_->clock.value, slowest_->clock.value});
    for (const Occurrence& each : slow_)
      findings.add(
          {RuleId::slow_clock, "memory", each.span,
           fmt::format("was fully busy with its memory clock at {}, though {} {}",
                       to_text(Megahertz{each.least}),
                       gpu_.info.top_memory_clock ? "the top one is" : "it also reached", to_text(top())),
           "look for a memory lock that someone left behind, or else reset the GPU; if the clock is "
           "meant, set it with --lock-memory-clocks"});
  }

 private:
  struct Stretch {
    Span when;
    /// The highest memory clock in the stretch.
    Megahertz clock;
  };

  /// A Radeon that sleeps when it is opened does not tell its top, and nor do most logs.
  [[nodiscard]] Megahertz top() const { return gpu_.info.top_memory_clock.value_or(highest_); }

  [[nodiscard]] bool is_slow(Megahertz clock) const {
    return clock < top() * gpu_.thresholds().slow_memory_clock.value;
  }

  // AMD's governor sets the memory clock by the traffic, so it is rightly low under a compute-bound load.
  // NVIDIA's holds it up for any steady work.
  [[nodiscard]] bool wants_fast_memory(const Tick& tick) const {
    if (tick.period != Period::during || !tick.fully_busy) return false;
    if (gpu_.settings().power_limit && tick.at_power_limit) return false;
    const auto& traffic = tick.sample.memory_busy;
    return gpu_.info.vendor != Vendor::amd || (traffic && *traffic >= gpu_.thresholds().memory_traffic);
  }

  // An APU's memory is the host's, and a Radeon's `base` profile also picks a low memory clock.
  [[nodiscard]] bool is_meant() const {
    const GpuSettings& ours = gpu_.settings();
    return gpu_.info.shares_host_memory || ours.memory_clock ||
           (gpu_.info.vendor == Vendor::amd && ours.named_clock == NamedClock::base);
  }

  const GpuContext& gpu_;
  Megahertz highest_{0};
  std::optional<Stretch> stretch_;
  std::optional<Stretch> slowest_;
  Occurrences slow_;
};

}  // namespace

std::unique_ptr<Rule> clock_rules(const GpuContext& gpu) { return std::make_unique<Clocks>(gpu); }

std::unique_ptr<Rule> slow_memory_clock(const GpuContext& gpu) {
  return std::make_unique<SlowMemoryClock>(gpu);
}

}  // namespace gputare::rules
