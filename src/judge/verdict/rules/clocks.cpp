#include <memory>

#include "judge/verdict/clocks/free_clock.hpp"
#include "judge/verdict/clocks/locked_clock.hpp"
#include "judge/verdict/rules/rules.hpp"

namespace gputare::rules {
namespace {

using namespace gputare::clocks;

class Clocks final : public Rule {
 public:
  explicit Clocks(const GpuContext& gpu) : gpu_(gpu) {}

  void on_tick(const Tick& tick) override {
    if (tick.period != Period::during) return;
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

}  // namespace

std::unique_ptr<Rule> clock_rules(const GpuContext& gpu) { return std::make_unique<Clocks>(gpu); }

}  // namespace gputare::rules
