#pragma once

#include <set>

#include "base/stats/statistics.hpp"
#include "judge/verdict/context.hpp"
#include "judge/verdict/energy.hpp"
#include "judge/verdict/phase_meter.hpp"
#include "record/model/summary.hpp"

namespace gputare {

/// Sums up one GPU's samples: clock, power, temperature, memory, energy, and what reading them cost.
class Conditions {
 public:
  explicit Conditions(const GpuContext& gpu) : gpu_(gpu), energy_(gpu), phases_(gpu) {}

  void add(const Tick& tick);
  void add(const Fault& fault);
  void add(const ProfilingOpened& opened) { profile_ = {opened}; }

  /// Call this once CMD's end is known.
  void close() { phases_.close(); }

  [[nodiscard]] GpuSummary summary() const;
  [[nodiscard]] const PhaseMeter& phases() const { return phases_; }
  [[nodiscard]] const EnergyMeter& energy() const { return energy_; }
  /// How often the power limit changed between two samples that were not known to be at rest.
  [[nodiscard]] int limit_changes_at_work() const { return limit_changes_at_work_; }

 private:
  struct Tally {
    Histogram clocks;
    Mean busy;
    Mean power;
    std::optional<Celsius> hottest;
    std::optional<Bytes> fullest;

    void add(const Sample& sample, double weight);
  };

  struct CounterMean {
    Mean mean;
    std::optional<Moment> last_read;
  };

  void add_counters(const Tick& tick);

  const GpuContext& gpu_;
  std::optional<Profiled> profile_;
  /// One for each profiling counter, once there is a profile.
  std::vector<CounterMean> counters_;
  Tally inside_;
  /// The samples just before and after the window, which speak for a run that has none inside.
  Tally around_;
  Histogram busy_clocks_;
  Seconds busy_time_{0};
  long samples_ = 0;
  std::optional<Seconds> driver_time_;
  std::set<int> application_xids_;
  EnergyMeter energy_;
  PhaseMeter phases_;
  std::optional<Watts> last_limit_;
  bool may_have_worked_ = false;
  int limit_changes_at_work_ = 0;
};

}  // namespace gputare
