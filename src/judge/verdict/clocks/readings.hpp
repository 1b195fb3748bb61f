#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "judge/verdict/context.hpp"

// The clock rules. `Readings` puts each sample of a clock into the context of its neighbours, and `Plateaus`
// finds where that clock stood still. `LockedClock` and `FreeClock` judge the two, with a lock and without.

namespace gputare::clocks {

/// One sample of a clock.
struct ClockReading {
  ClockReading(const Tick& tick, Megahertz value);

  Moment at;
  /// The time that the reading stands for, and how much of that time is judged.
  Seconds length{0};
  Seconds weight{0};
  Megahertz clock;
  std::optional<Ratio> load;
  bool shows_work;
  /// The driver gives idleness as a reason for the clock.
  bool is_idle;
  bool busy;
  bool fully_busy;
  /// What holds the clock down. If the sample names nothing, it takes a cause named nearby for a clock as
  /// low.
  SagCause cause = SagCause::none_given;
  /// The driver would have said so if the power limit held the clock down.
  bool names_power_limit = false;
  /// For a reading with no reason of its own, this becomes the highest power nearby at a clock as low.
  Watts power{0};
  bool power_rose = false;
  /// A reason that comes from a counter or from the power may be of the time before the clock fell, so it
  /// speaks for the higher of this clock and the last.
  Megahertz clock_spoken_for{0};

  // The remaining members come from the neighbours. This one says that the readings on both sides are busy
  // too.
  bool amid_work = false;
  /// The time from the previous reading to the next.
  Span around;
  /// The GPU is busy (for `steady`, fully busy) for so long on each side that lagging utilization cannot
  /// mislead.
  bool long_busy = false;
  bool steady = false;
};

/// Holds each reading back until its later neighbours are known.
class Readings {
 public:
  using Sink = std::function<void(const ClockReading&)>;
  Readings(const GpuContext& gpu, Sink sink);

  void add(const Tick& tick, const Reading<Megahertz>& clock);
  void flush();

 private:
  /// The unbroken row of readings in one state, such as busy, that the reading being released lies in.
  struct Streak {
    Moment first{0};
    /// How many readings after the one being released are known to be in that state too.
    std::size_t ahead = 0;
  };

  template <bool ClockReading::* State>
  [[nodiscard]] Seconds follow(Streak& streak, const ClockReading& reading,
                               const ClockReading* previous) const;
  void consult_neighbours(ClockReading& reading);
  void forget_far_neighbours();
  void make_room();
  void release();

  const GpuContext& gpu_;
  Sink sink_;
  /// How far apart two readings may be and still be neighbours.
  Seconds reach_;
  /// How long the GPU must be fully busy on each side of a reading, for that reading to be steady.
  Seconds steady_edge_;
  /// The readings from `oldest_` up to `next_` have been released, and are kept as neighbours. `oldest_` is
  /// up to date only after `forget_far_neighbours`.
  std::vector<ClockReading> kept_;
  std::size_t oldest_ = 0;
  std::size_t next_ = 0;
  Streak busy_;
  Streak fully_busy_;
};

}  // namespace gputare::clocks
