#include "node/process/own_processes.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "node/process/procfs.hpp"
#include "node/process/slurm_job.hpp"

namespace gputare {

OwnProcesses::OwnProcesses(int supervisor_pid, std::optional<int> parent_pid)
    : supervisor_pid_(supervisor_pid), parent_pid_(parent_pid), self_(identify(::getpid())) {}

std::vector<ProcessId> OwnProcesses::list() const {
  std::set<ProcessId> found;
  if (parent_pid_) found.insert(identify(*parent_pid_));
  const auto is_not_this = [&](const ProcessId& child) { return child.pid != self_.pid; };
  for (const ProcessId& id : descendants(parent_pid_.value_or(supervisor_pid_), is_not_this))
    found.insert(id);
  for (const ProcessId& id : in_later_steps()) found.insert(id);
  return {found.begin(), found.end()};
}

// What srun starts descends from slurmstepd, and on most nodes of a job there is nothing else.
std::vector<ProcessId> OwnProcesses::in_later_steps() const {
  static const auto ours = own_slurm_step();
  std::vector<ProcessId> found;
  if (!ours) return found;
  for (const ProcessStat& process : read_all_stats("/proc")) {
    if (!is_young(process.id)) continue;
    const auto theirs = slurm_step_of("/proc", process.id.pid);
    if (theirs && theirs->shares_job_with(*ours) && !theirs->shares_step_with(*ours) &&
        theirs->start_ticks >= self_.start_ticks)
      found.push_back(process.id);
  }
  return found;
}

}  // namespace gputare
