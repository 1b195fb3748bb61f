#pragma once

#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "judge/verdict/clocks/plateaus.hpp"
#include "judge/verdict/findings.hpp"

namespace gputare::clocks {

/// The rules `slow-clock` and `clock-moved`. They compare an unlocked clock with its own peak and with the
/// GPU's top clock.
class FreeClock {
 public:
  explicit FreeClock(const GpuContext& gpu) : gpu_(gpu), plateaus_(gpu) {}

  void add(const ClockReading& reading);
  void conclude(Findings& findings);

 private:
  /// Work at or under one clock.
  struct Low {
    Megahertz clock;
    Watts power;
    Stay stay;
    SagCause cause = SagCause::none_given;
  };
  /// A steady reading, with the lowest clock that it and its neighbours all stayed under.
  struct Recent {
    ClockReading reading;
    std::optional<Megahertz> stayed_under;
    /// The highest power among those neighbours.
    Watts power{0};
  };

  /// Fully busy work that stayed under a share of the top clock for `slow_clock_time`.
  struct Crawl {
    std::optional<Span> current;
    /// The time of the reading before `current`.
    Moment began_after{0};
    std::optional<Low> found;
  };

  void follow_crawl(Crawl& crawl, const ClockReading& reading, Ratio share) const;
  void follow_steady_work(const ClockReading& reading);
  void drop_oldest();
  [[nodiscard]] Megahertz top() const { return gpu_.info.top_clock.value_or(highest_); }
  [[nodiscard]] Megahertz under_peak(Ratio fall) const { return peak_ * (1 - fall.value); }
  [[nodiscard]] std::optional<Watts> find_power_limit() const;
  [[nodiscard]] bool may_be_capped(Watts power) const;
  [[nodiscard]] std::optional<Low> steady_fall(Ratio depth, bool capped = false) const;
  [[nodiscard]] std::optional<Low> step(Ratio depth, Ratio least_load);
  void report_fall(Findings& findings, RuleId rule, const std::string& cause, const Low& low,
                   Effect at_most) const;
  void report_crawl(Findings& findings, const std::string& cause, const Low& low, Effect at_most) const;

  const GpuContext& gpu_;
  Plateaus plateaus_;
  Megahertz highest_{0};
  /// The highest clock of two readings in a row, since one alone may have caught a spike.
  Megahertz peak_{0};
  Megahertz last_{0};
  /// The power is used to recognise the power limit only where the driver would not name that limit.
  bool goes_by_power_ = false;
  Watts capped_power_{0};
  Watts highest_steady_power_{0};
  std::optional<Watts> power_limit_;
  std::deque<Recent> recent_;
  Seconds recent_length_{0};
  /// Steady work with no reason given, by steps of clock and of power.
  std::map<std::pair<int, int>, Low> unexplained_;
  Crawl slow_;
  Crawl low_;
};

}  // namespace gputare::clocks
