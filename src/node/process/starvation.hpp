#pragma once

#include <bitset>
#include <map>
#include <vector>

#include "base/time.hpp"

// How much time a benchmark's threads lost to others. The kernel says how long each waited for a CPU, but
// not for whom, so the wait is held against what others did on the CPUs that the thread may use.

namespace gputare {

using CpuSet = std::bitset<1024>;

/// What one thread did between two reads.
struct ThreadUse {
  Seconds ran{0};
  /// The time in which the thread was ready to run and had no CPU.
  Seconds waited{0};
  CpuSet cpus;
  /// Whether this entry stands for all the threads that ended before they were read.
  bool is_several = false;
};

/// The shares of one CPU's time in which it ran something, and in which the hypervisor kept it.
struct CpuLoad {
  double busy = 0;
  double stolen = 0;
};

struct CpuInterval {
  Seconds length{0};
  std::vector<ThreadUse> threads;
  /// gputare's own CPU time, which is neither the benchmark's nor another's.
  Seconds watching{0};
  std::map<std::size_t, CpuLoad> loads;
  /// The time for which the benchmark's cgroups were throttled, summed over CPUs.
  Seconds throttled{0};
};

struct LostTime {
  Seconds to_others{0};
  Seconds to_steal{0};
  Seconds to_quota{0};

  [[nodiscard]] Seconds total() const { return to_others + to_steal + to_quota; }
  void add(const LostTime& more, double weight = 1);
};

/// The loss of the thread that fared worst, or of all threads together if that is more. It is no longer than
/// the interval.
LostTime time_lost_in(const CpuInterval& interval);

}  // namespace gputare
