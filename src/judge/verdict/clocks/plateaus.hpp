#pragma once

#include <optional>
#include <vector>

#include "judge/verdict/clocks/readings.hpp"

namespace gputare::clocks {

/// The judged time of some readings.
struct Stay {
  Seconds time{0};
  /// The readings are counted up to two.
  int readings = 0;
  /// Each occurrence has the least and the most of its clocks.
  Occurrences when;

  void add(const ClockReading& reading) {
    if (reading.weight <= 0s) return;
    time += reading.weight;
    readings = std::min(readings + 1, 2);
    when.add({reading.around, reading.weight, reading.clock.value, reading.clock.value});
  }
  void add(const Stay& more) {
    time += more.time;
    readings = std::min(readings + more.readings, 2);
    when.add(more.when);
  }
  void clear() {
    time = 0s;
    readings = 0;
    when.clear();
  }
  [[nodiscard]] bool empty() const { return when.empty(); }
};

/// A level on which the clock stood still for a while.
struct Plateau {
  Megahertz clock;
  SagCause cause;
  /// The GPU had no work.
  bool rests;
  Ratio load;
  /// The least power that was drawn on this plateau.
  Watts power;
  Stay stay;
  /// Utilization read zero for its first part, and turned up while the clock stayed on this level.
  bool began_unseen = false;
  /// The clock came to this level by falling, at least as far as `clock_fall`.
  bool follows_a_fall = false;
};

/// Finds the plateaus of a clock. Short rests do not end a plateau, so it adds up over the bursts of a load.
class Plateaus {
 public:
  explicit Plateaus(const GpuContext& gpu) : gpu_(gpu), runs_free_(gpu.runs_free()) {}

  void add(const ClockReading& reading);
  /// Ends the open plateaus, and returns one for each level and cause.
  const std::vector<Plateau>& finish();
  /// Whether a governor may have chosen the plateau's level to suit the load.
  [[nodiscard]] bool governor_explains(const Plateau& plateau) const;

 private:
  /// The plateau that the latest readings are on. There is none while `readings` is zero.
  struct Open {
    Plateau plateau{};
    Seconds length{0};
    int readings = 0;
    bool was_idle = false;
  };
  [[nodiscard]] bool is_on(Megahertz level, Megahertz clock) const;
  void credit_unseen_work(const ClockReading& reading);
  [[nodiscard]] bool is_on(const Open& open, const ClockReading& reading) const;
  void start(Open& open, const ClockReading& reading) const;
  void close(Open& open);

  const GpuContext& gpu_;
  bool runs_free_;
  Open work_;
  Open rest_;
  std::vector<Plateau> all_;
  Ratio heaviest_load_{0};
  /// The time of all work so far, and the part of that in which the GPU was busy.
  Seconds work_time_{0};
  Seconds busy_time_{0};
  Megahertz last_clock_{0};
};

}  // namespace gputare::clocks
