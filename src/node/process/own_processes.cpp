#include "node/process/own_processes.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <set>

#include "base/text.hpp"
#include "node/process/procfs.hpp"
#include "node/process/slurm_job.hpp"

namespace gputare {
namespace {

std::vector<int> all_pids() {
  std::vector<int> pids;
  for (const auto& name : list_folder("/proc").value_or(std::vector<std::string>{}))
    if (const auto pid = parse_integer<int>(name)) pids.push_back(*pid);
  std::ranges::sort(pids);
  return pids;
}

constexpr auto wrappers_that_fork =
    std::to_array<std::string_view>({"sudo", "doas", "timeout", "time", "flock", "strace", "xargs"});

Path descriptors_of(int pid) { return Path{"/proc"} / std::to_string(pid) / "fd"; }

// The subshell of a $(...) is a copy of its parent, which reads its output. In a pipeline the parent holds
// neither end.
bool is_command_substitution(const ProcessStat& process) {
  if (read_arguments("/proc", process.id.pid) != read_arguments("/proc", process.parent)) return false;
  const auto output = read_link(descriptors_of(process.id.pid) / "1").value_or("");
  const Path parents = descriptors_of(process.parent);
  if (!output.starts_with("pipe:") || read_link(parents / "1") == output) return false;
  return std::ranges::any_of(list_folder(parents).value_or(std::vector<std::string>{}),
                             [&](const std::string& fd) { return read_link(parents / fd) == output; });
}

}  // namespace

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

Family::Family(int supervisor_pid, std::optional<std::string> slurm_job)
    : supervisor_pid_(supervisor_pid), slurm_job_(std::move(slurm_job)), known_(all_pids()) {}

void Family::adopt(int pid) {
  if (!members_.insert(pid).second) return;
  for (const ProcessId& id : descendants(pid, [](const ProcessId& /*child*/) { return true; }))
    members_.insert(id.pid);
}

// What srun starts descends from a slurmstepd, which names its step only a moment after its start.
Family::Kinship Family::kinship_of(const ProcessStat& process) const {
  if (process.parent == supervisor_pid_ || members_.contains(process.parent)) return Kinship::member;
  if (!slurm_job_ || !process.name.starts_with("slurmstepd")) return Kinship::unrelated;
  const auto step = parse_stepd_title(read_command("/proc", process.id.pid));
  if (!step) return Kinship::undecided;
  return step->is_in_job(*slurm_job_) ? Kinship::member : Kinship::unrelated;
}

std::set<int> Family::refresh() {
  std::vector<int> present = all_pids();
  std::erase_if(members_, [&](int pid) { return !std::ranges::binary_search(present, pid); });
  std::vector<int> fresh;
  std::ranges::set_difference(present, known_, std::back_inserter(fresh));
  std::vector<ProcessStat> new_processes;
  for (const int pid : fresh)
    if (auto stat = read_stat("/proc", pid)) new_processes.push_back(std::move(*stat));
  std::ranges::sort(new_processes, {}, &ProcessStat::id);  // Parents come first.

  std::set<int> born;
  for (const ProcessStat& process : new_processes) {
    const Kinship kinship = kinship_of(process);
    if (kinship == Kinship::member && members_.insert(process.id.pid).second) born.insert(process.id.pid);
    if (kinship == Kinship::undecided) std::erase(present, process.id.pid);
  }
  known_ = std::move(present);
  return born;
}

int calling_shell() {
  for (const auto& process : read_lineage("/proc", ::getppid()))
    if (std::ranges::count(wrappers_that_fork, process.name) == 0 && !is_command_substitution(process))
      return process.id.pid;
  return ::getppid();
}

}  // namespace gputare
