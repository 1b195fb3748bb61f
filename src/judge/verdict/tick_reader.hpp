#pragma once

#include <optional>
#include <vector>

#include "judge/verdict/context.hpp"
#include "judge/verdict/window.hpp"

namespace gputare {

/// Makes ticks of one GPU's samples: decides once, for all rules, what "busy", "at work" and "at the limit"
/// mean.
class TickReader {
 public:
  explicit TickReader(const GpuContext& gpu) : gpu_(gpu) {}

  /// Its place is that in CMD's whole time.
  Tick read(Moment at, const Sample& sample);

  /// How far apart the last sample and the next should be, given how slow the driver has been.
  [[nodiscard]] Coverage::Pace pace(Needed reading) const;

 private:
  [[nodiscard]] bool is_vacant(const Sample& sample) const;
  [[nodiscard]] bool has_light_load(const Sample& sample) const;
  [[nodiscard]] bool may_idle_unsaid(const Sample& sample) const;
  bool is_at_power_limit(const Tick& tick);

  const GpuContext& gpu_;
  std::optional<Moment> last_at_;
  Seconds slowed_period_{0};
  bool list_was_read_ = false;
  bool shows_idleness_ = false;
  Counter<Seconds> capped_time_;
};

/// Tells what a GPU did between its samples. Pinning host memory holds up every driver call for seconds,
/// while the GPU does nothing that could be missed.
class Rests {
 public:
  explicit Rests(const GpuContext& gpu) : gpu_(gpu) {}

  /// `pace` is that of the samples before this one.
  Coverage::Activity add(const Tick& tick, const Coverage::Pace& pace);

  /// It reads idle. A GPU that does not say is not known to rest.
  static bool is_resting(const Tick& tick, const GpuContext& gpu);

 private:
  struct Earlier {
    Moment at{0};
    bool rests = false;
    Reading<Watts> power;
    Reading<Joules> energy;
    Reading<Seconds> thermal_time;
    Reading<Seconds> power_brake_time;
    Reading<Seconds> power_capped_time;
  };

  [[nodiscard]] bool counters_moved(const Tick& tick) const;
  void note_pids(bool only_opening);
  [[nodiscard]] bool has_the_noted_pids() const;

  const GpuContext& gpu_;
  std::optional<Earlier> last_;
  /// NVIDIA's counter of power-capped time grows on some idle GPUs.
  bool cap_counter_drifts_ = false;
  /// A list that hung has the time of its start, so these are of the last one that did not.
  std::vector<int> pids_;
};

}  // namespace gputare
