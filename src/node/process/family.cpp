#include "node/process/family.hpp"

#include <algorithm>
#include <iterator>

#include "base/text.hpp"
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

}  // namespace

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
  if (!slurm_job_ || !process.name.starts_with("slurmstepd")) return Kinship::stranger;
  const auto step = parse_stepd_title(read_command("/proc", process.id.pid));
  if (!step) return Kinship::undecided;
  return step->is_in_job(*slurm_job_) ? Kinship::member : Kinship::stranger;
}

std::set<int> Family::refresh() {
  std::vector<int> present = all_pids();
  std::erase_if(members_, [&](int pid) { return !std::ranges::binary_search(present, pid); });
  std::vector<int> fresh;
  std::ranges::set_difference(present, known_, std::back_inserter(fresh));
  std::vector<ProcessStat> newcomers;
  for (const int pid : fresh)
    if (auto stat = read_stat("/proc", pid)) newcomers.push_back(std::move(*stat));
  std::ranges::sort(newcomers, {}, &ProcessStat::id);  // Parents come first.

  std::set<int> born;
  for (const ProcessStat& process : newcomers) {
    const Kinship kinship = kinship_of(process);
    if (kinship == Kinship::member && members_.insert(process.id.pid).second) born.insert(process.id.pid);
    if (kinship == Kinship::undecided) std::erase(present, process.id.pid);
  }
  known_ = std::move(present);
  return born;
}

}  // namespace gputare
