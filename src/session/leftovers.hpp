#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "judge/ownership/ownership.hpp"
#include "session/client/supervisor.hpp"
#include "session/target.hpp"

namespace gputare {

inline constexpr Seconds time_for_a_process_to_end = 5s;

/// Whether the process is alive. Its start time must match too, since the PID may have been reused, or be
/// another namespace's.
bool is_living(const ProcessId& process);

/// Sends SIGTERM, and then SIGKILL. After each it waits until the processes have gone, but no longer than
/// `patience`.
void end_processes(Supervisor& supervisor, std::span<const ProcessId> processes, Seconds patience);

/// Warns of the run's processes that the last snapshot found on these GPUs and, with --kill-leftovers, ends
/// them.
void settle_leftovers(const TargetContext& run, const std::vector<int>& indexes, RunIdentity identity);

/// Finds memory that stays in use after a run. In a container, some drivers list only the container's
/// processes and give no sizes, so a hidden process's memory looks like the run's until the run's processes
/// have gone. Only a little more watching then tells that memory from a slow drain.
class LingeringMemory {
 public:
  /// Notes the memory in use before CMD starts.
  void note_opening(const NodeState& node, const std::vector<int>& indexes);
  void note(const ProcessesListed& listed);

  /// Call this after the last snapshot. It returns at once unless a GPU without sizes still uses more memory
  /// than before CMD.
  [[nodiscard]] std::vector<Lingered> find(Supervisor& supervisor, const Thresholds& thresholds) const;

 private:
  struct Watched {
    int index;
    Bytes opening;
    bool lacks_sizes = false;
  };

  std::map<std::string, Watched> gpus_;
};

}  // namespace gputare
