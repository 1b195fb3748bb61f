#include <fmt/format.h>

#include "base/quantity_text.hpp"
#include "verdict/rules/rules.hpp"

namespace gputare::rules {
namespace {

class SlowClock final : public Check {
 public:
  explicit SlowClock(const GpuCase& gpu) : gpu_(gpu) {}

  void on_tick(const Tick& tick) override {
    const Reading<Megahertz>& clock = tick.sample.clock;
    const GpuSettings ours = gpu_.settings();
    if (gpu_.lock() || ours.locks_clock() || !gpu_.info.top_clock || tick.place != Place::during) return;
    // A low memory clock goes only with low graphics clocks.
    const bool meant = ours.memory_clock || (ours.power_limit && tick.at_power_limit);
    if (!clock || meant || !tick.fully_busy ||
        *clock >= *gpu_.info.top_clock * gpu_.thresholds().slow_clock.value) {
      stretch_.reset();
      return;
    }
    extend(stretch_, tick.at);
    if (stretch_->length() <= gpu_.thresholds().slow_clock_time) return;
    extend(when_, *stretch_);
    clock_ = *clock;
  }

  void conclude(Findings& findings) override {
    if (!when_) return;
    findings.add(
        {Rule::slow_clock, "slow", when_,
         fmt::format("was fully busy at {}, though its top clock is {}", to_text(clock_),
                     to_text(*gpu_.info.top_clock)),
         fmt::format("look for a lock or a low power limit that someone left behind; if the clock is "
                     "meant, add --expect-clocks {:.0f}",
                     clock_.value)});
  }

 private:
  const GpuCase& gpu_;
  std::optional<Span> stretch_;
  std::optional<Span> when_;
  Megahertz clock_{0};
};

}  // namespace

std::unique_ptr<Check> slow_clock(const GpuCase& gpu) { return std::make_unique<SlowClock>(gpu); }

}  // namespace gputare::rules
