#pragma once

#include <bitset>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/time.hpp"

namespace gputare {

// Measures how much time a benchmark's threads lost to other processes. The kernel says how long each thread
// waited for a CPU, but not for whom, so the wait is compared with what other processes did on the CPUs that
// the thread may use.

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

/// The CPU time of all of a process's threads, living or not. Returns nothing once the process has been
/// reaped.
std::optional<Seconds> cpu_clock_of(int pid);

/// Reads, from time to time, how long the threads of some processes ran and waited.
class ThreadTimes {
 public:
  struct Activity {
    std::vector<ThreadUse> threads;
    /// The process that ran longest.
    std::optional<int> busiest;
  };

  /// The time of CMD and its orphans goes to the supervisor once they have ended.
  explicit ThreadTimes(int supervisor_pid);

  /// Whether the kernel keeps these times. gVisor does not.
  static bool are_kept();

  /// Returns what the threads have done since the last call. A process that is seen for the first time
  /// contributes nothing, unless it is among `newborn`.
  Activity read(const std::set<int>& pids, const std::set<int>& newborn);

 private:
  struct Thread {
    Seconds ran{0};
    Seconds waited{0};
    ThreadUse last_use;
  };
  struct Process {
    Seconds clock{0};
    /// The process's CPU time with that of the children that it has waited for, in the kernel's coarse steps.
    Seconds family_time{0};
    std::map<int, Thread> threads;
  };

  /// Returns what its threads have done since `process` was last brought up to date.
  static std::vector<ThreadUse> update(int pid, Process& process, std::vector<ThreadUse>& short_lived);
  [[nodiscard]] Seconds time_of_supervisors_children() const;
  void add_unseen(std::vector<ThreadUse>& threads, const std::vector<ThreadUse>& short_lived);

  int supervisor_pid_;
  Seconds supervisors_children_{0};
  std::map<int, Process> processes_;
  /// The processes' CPU time, less what was seen of their threads.
  Seconds unseen_{0};
  /// What the threads that have lately come or gone did.
  ThreadUse short_lived_;
};

}  // namespace gputare
