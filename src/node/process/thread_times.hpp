#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "node/process/starvation.hpp"

namespace gputare {

/// The CPU time of all of a process's threads, living or not. Returns nothing once the process has been
/// reaped.
std::optional<Seconds> cpu_clock_of(int pid);

/// Reads, from time to time, how long the threads of some processes ran and waited.
class ThreadTimes {
 public:
  struct Reading {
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
  Reading read(const std::set<int>& pids, const std::set<int>& newborn);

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
  static std::vector<ThreadUse> update(int pid, Process& process, std::vector<ThreadUse>& passing);
  [[nodiscard]] Seconds time_of_leads_children() const;
  void add_unseen(std::vector<ThreadUse>& threads, const std::vector<ThreadUse>& passing);

  int supervisor_pid_;
  Seconds leads_children_{0};
  std::map<int, Process> processes_;
  /// The processes' CPU time, less what was seen of their threads.
  Seconds unseen_{0};
  /// What the threads that have lately come or gone did.
  ThreadUse passers_;
};

}  // namespace gputare
