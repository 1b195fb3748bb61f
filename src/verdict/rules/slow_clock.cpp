#include <fmt/format.h>

#include <algorithm>

#include "base/quantity_text.hpp"
#include "verdict/rules/dwell.hpp"
#include "verdict/rules/rules.hpp"

namespace gputare::rules {
namespace {

/// AMD's firmware may not name the power limit, which is then told by power of this share of it.
constexpr double near_power_limit = 0.8;

class SlowClock final : public Check {
 public:
  explicit SlowClock(const GpuCase& gpu) : gpu_(gpu), dwells_(gpu) {}

  void on_tick(const Tick& tick) override {
    const GpuSettings ours = gpu_.settings();
    // A low memory clock goes only with low graphics clocks.
    if (gpu_.lock() || ours.locks_clock() || ours.memory_clock) return;
    watch_for_a_fall(tick);
    if (tick.place == Place::during) watch_for_a_crawl(tick);
  }

  void conclude(Findings& findings) override {
    const auto peak = dwells_.peak();
    if (when_) {
      findings.add(
          {Rule::slow_clock, "slow", when_,
           fmt::format("was fully busy at {}, though its top clock is {}", to_text(clock_),
                       to_text(*gpu_.info.top_clock)),
           fmt::format("look for a lock or a low power limit that someone left behind; if the clock is "
                       "meant, add --expect-clocks {:.0f}",
                       clock_.value)});
    } else if (lowest_ && peak && *peak - lowest_->clock > *peak * gpu_.thresholds().clock_fall.value) {
      findings.add({Rule::slow_clock, "fell", lowest_->when,
                    fmt::format("worked at {} for {} with no reason given, and at up to {} otherwise",
                                to_text(lowest_->clock), to_text(lowest_->time), to_text(*peak)),
                    "find what else sets this GPU's clocks; for a steady clock, add --lock-clocks"});
    }
  }

 private:
  void watch_for_a_crawl(const Tick& tick) {
    const Reading<Megahertz>& clock = tick.sample.clock;
    const bool meant = gpu_.settings().power_limit && tick.at_power_limit;
    if (!clock || !gpu_.info.top_clock || meant || !tick.fully_busy ||
        *clock >= *gpu_.info.top_clock * gpu_.thresholds().slow_clock.value) {
      stretch_.reset();
      return;
    }
    extend(stretch_, tick.at);
    if (stretch_->length() <= gpu_.thresholds().slow_clock_time) return;
    extend(when_, *stretch_);
    clock_ = *clock;
  }

  // A governor may slow a GPU that has little to do. Utilization lags, so it may tell only later that
  // there was enough.
  void watch_for_a_fall(const Tick& tick) {
    const auto dwell = dwells_.add(tick);
    if (dwell && dwell->cause == SagCause::none_given && !may_be_capped(tick)) candidate_ = dwell;
    const bool amd = gpu_.info.vendor == Vendor::amd;
    const bool loaded = amd ? tick.fully_busy : tick.busy || tick.sample.busy.is(Missing::not_supported);
    if (!candidate_ || !loaded || (lowest_ && candidate_->clock > lowest_->clock)) return;
    const Seconds lag = amd ? Seconds{0} : 1.5 * gpu_.thresholds().busy_edge;
    if (tick.at <= std::max(candidate_->when.last, candidate_->when.first + lag)) lowest_ = candidate_;
  }

  [[nodiscard]] bool may_be_capped(const Tick& tick) const {
    if (gpu_.info.vendor != Vendor::amd) return false;
    if (!tick.sample.power || !gpu_.power_limit) return !tick.sample.throttle_reasons;
    return *tick.sample.power >= *gpu_.power_limit * near_power_limit;
  }

  const GpuCase& gpu_;
  std::optional<Span> stretch_;
  std::optional<Span> when_;
  Megahertz clock_{0};

  Dwells dwells_;
  std::optional<Dwell> candidate_;
  std::optional<Dwell> lowest_;
};

}  // namespace

std::unique_ptr<Check> slow_clock(const GpuCase& gpu) { return std::make_unique<SlowClock>(gpu); }

}  // namespace gputare::rules
