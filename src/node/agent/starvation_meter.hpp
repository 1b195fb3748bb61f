#pragma once

#include <optional>
#include <set>

#include "node/driver/driver.hpp"
#include "node/process/host.hpp"
#include "node/process/own_processes.hpp"
#include "node/process/starvation.hpp"
#include "record/model/message.hpp"

namespace gputare {

/// Adds up the time that CMD's threads lose, from the start of one run's watch.
class StarvationMeter {
 public:
  StarvationMeter(const Open& setup, const Watch& watch, HostPaths paths, Time now);

  /// Adds those of a watched GPU's processes that belong to the benchmark without descending from CMD.
  void consider(const ProcessesListed& listed);
  /// Reads the threads if a read is due. The more threads there are, the rarer the reads. After a run's first
  /// seconds, a read is due only when a host sample `is_about_to_be_posted`.
  void tick(Time now, bool is_about_to_be_posted);
  /// Reads the threads now, as at the end of a run.
  void read(Time now);
  void add_to(HostSampled& host) const;

 private:
  [[nodiscard]] std::set<int> members() const;
  Seconds take_throttled_time(std::optional<int> busiest);
  Seconds take_watching_time();

  HostPaths paths_;
  int supervisor_pid_;
  Policy policy_;
  Family family_;
  ThreadTimes threads_;
  CpuTicksByCpu ticks_;
  ThrottledTimes throttled_;
  Seconds watching_time_{0};
  Time started_;
  Time read_at_;
  Time due_;
  LostTime lost_;
};

}  // namespace gputare
