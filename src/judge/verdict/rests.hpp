#pragma once

#include <optional>
#include <vector>

#include "judge/verdict/context.hpp"

namespace gputare {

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
