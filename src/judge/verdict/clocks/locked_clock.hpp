#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/stats/statistics.hpp"
#include "judge/verdict/clocks/plateaus.hpp"
#include "judge/verdict/findings.hpp"

namespace gputare::clocks {

enum class Domain { graphics, memory };

/// The rules `clock-off-lock` and `lock-unverified`. They compare a clock with its lock.
class LockedClock {
 public:
  LockedClock(const GpuContext& gpu, Domain domain)
      : gpu_(gpu), memory_(domain == Domain::memory), plateaus_(gpu) {}

  void add(const ClockReading& reading);
  void conclude(Findings& findings);

 private:
  /// How sure it is that the GPU worked at a busy reading, given that utilization lags.
  enum class Work { doubtful, likely, certain };
  struct Busy {
    Megahertz clock;
    SagCause cause;
    Work work;
    Stay stay;
  };
  /// The time spent on one side of the lock.
  struct Departure {
    Stay stay;
    Histogram clocks;
    std::array<Seconds, sag_cause_count> time_by_cause{};

    void add(Megahertz clock, SagCause cause, const Stay& more) {
      stay.add(more);
      clocks.add(clock.value, more.time.count());
      time_by_cause.at(static_cast<std::size_t>(cause)) += more.time;
    }
    [[nodiscard]] SagCause main_cause() const {
      return static_cast<SagCause>(std::ranges::max_element(time_by_cause) - time_by_cause.begin());
    }
    [[nodiscard]] Megahertz clock(double share = 0.5) const { return {clocks.quantile(share).value_or(0)}; }
  };

  [[nodiscard]] std::optional<Megahertz> given_lock() const {
    return memory_ ? gpu_.settings().memory_clock : gpu_.lock();
  }
  void count_busy_time(const Busy& busy);
  void weigh(Megahertz clock, SagCause cause, const Stay& stay, bool may_count);
  [[nodiscard]] std::optional<Megahertz> find_lock(const std::vector<Plateau>& plateaus) const;
  [[nodiscard]] bool is_off(Megahertz clock, SagCause cause) const;
  [[nodiscard]] bool lag_explains(const Busy& busy) const;
  [[nodiscard]] bool counts(const Plateau& plateau) const;
  [[nodiscard]] bool may_be_of_an_exit(const Departure& below) const;
  [[nodiscard]] bool sits_level(const Departure& below) const;
  [[nodiscard]] std::string lock_text() const;
  [[nodiscard]] std::string cause_text(std::string_view cause) const;
  [[nodiscard]] std::string_view why_unverified() const;
  [[nodiscard]] std::string advice(const Departure& departure, bool is_below) const;
  /// Adds the departures that are too small a share of the run to count, but not of some phase.
  void add_those_of_phases(Departure& counted, const Departure& brief) const;
  void report(Findings& findings, const Departure& departure, bool is_below, bool by_share) const;
  void report_unreached(Findings& findings, const Departure& below) const;

  const GpuContext& gpu_;
  bool memory_;
  Plateaus plateaus_;
  /// The driver may give no number for a named clock, and then only the whole run shows its level. Until
  /// then, the busy time is kept for every step of the clock.
  std::map<std::tuple<int, SagCause, Work>, Busy> busy_;
  /// The latest reading. It is a member so that its stay need not be allocated anew each time.
  Busy latest_{};
  std::optional<Megahertz> lock_;
  Megahertz highest_{0};
  Seconds busy_time_{0};
  bool verified_ = false;
  Departure below_;
  Departure above_;
};

}  // namespace gputare::clocks
