#pragma once

#include <optional>
#include <vector>

#include "judge/verdict/context.hpp"
#include "judge/verdict/window.hpp"

namespace gputare {

/// Turns one GPU's samples into ticks. It decides once, for all rules, what "busy", "at work" and "at the
/// power limit" mean.
class TickReader {
 public:
  explicit TickReader(const GpuContext& gpu) : gpu_(gpu) {}

  /// Fills in a tick that has its time, its period and its sample. The period refers to CMD's whole lifetime,
  /// also where only a part is judged.
  void read(Tick& tick);

  /// How far apart the last sample and the next should be, given how slow the driver has been.
  [[nodiscard]] Coverage::Pace pace(Needed reading) const;
  /// The same for the readings that every sample has, as of the last `read`.
  [[nodiscard]] const Coverage::Pace& sample_pace() const { return sample_pace_; }

 private:
  [[nodiscard]] bool is_vacant(const Sample& sample) const;
  [[nodiscard]] bool has_light_load(const Sample& sample) const;
  [[nodiscard]] bool may_idle_unsaid(const Sample& sample) const;
  bool is_at_power_limit(const Tick& tick);

  const GpuContext& gpu_;
  std::optional<Moment> last_at_;
  Seconds slowed_period_{0};
  Coverage::Pace sample_pace_;
  bool list_was_read_ = false;
  bool shows_idleness_ = false;
  bool rests_on_its_lock_ = false;
  Counter<Seconds> capped_time_;
};

/// Tells what a GPU did between its samples. Pinning host memory holds up every driver call for seconds,
/// while the GPU does nothing that could be missed.
class Rests {
 public:
  explicit Rests(const GpuContext& gpu) : gpu_(gpu) {}

  /// `pace` is that of the samples before this one.
  Coverage::Activity add(const Tick& tick, const Coverage::Pace& pace);

  /// Whether the GPU reads idle. A GPU that gives no utilization is not known to rest.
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
  /// The PIDs in the last process list that did not hang. A list that hung has the time of its start, and
  /// would mislead.
  std::vector<int> pids_;
};

}  // namespace gputare
