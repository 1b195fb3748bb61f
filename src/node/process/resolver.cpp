#include "node/process/resolver.hpp"

#include <cerrno>
#include <csignal>

#include "node/process/containers.hpp"
#include "node/process/procfs.hpp"
#include "node/process/slurm_job.hpp"

namespace gputare {
namespace {

// With hidepid, /proc leaves out other users' processes, but a null signal still finds them.
bool exists_unseen(const Path& procfs, int pid) {
  return procfs == "/proc" && pid > 0 && (::kill(pid, 0) == 0 || errno == EPERM);
}

void add_job_and_container(const Path& procfs, ProcessFacts& facts) {
  facts.slurm = slurm_step_of(procfs, facts.id.pid);
  if (facts.slurm) facts.job = read_job_details(procfs, facts.id.pid, *facts.slurm);
  facts.container = read_container(procfs, facts);
}

}  // namespace

ProcessResolver::ProcessResolver(Path procfs, bool driver_pids_are_foreign)
    : procfs_(std::move(procfs)),
      latest_pid_at_start_(latest_pid(procfs_)),
      driver_pids_are_foreign_(driver_pids_are_foreign) {}

ProcessResolver::ProcessResolver(const Path& procfs, const GpuInfo& gpu, bool sees_host_pids)
    : ProcessResolver(procfs, gpu.sandboxed || (gpu.lists_host_pids && !sees_host_pids)) {
  if (gpu.sandboxed) sandbox_.emplace(procfs, gpu);
}

void ProcessResolver::resolve(std::vector<GpuProcess>& processes) {
  if (sandbox_) sandbox_->tell_apart(processes);
  std::map<int, Shared<ProcessFacts>> still_listed;
  for (auto& process : processes) {
    if (process.anonymous) continue;
    if (driver_pids_are_foreign_ && !process.pid_is_local) {
      process.lookup = Lookup::other_namespace;  // Here that number is nobody, or somebody else.
      continue;
    }
    look_up(process);
    if (process.facts) still_listed[process.driver_pid] = process.facts;
  }
  known_ = std::move(still_listed);
}

void ProcessResolver::look_up(GpuProcess& process) const {
  if (const auto known = known_.find(process.driver_pid); known != known_.end())
    process.facts = known->second;
  auto stat = process.facts ? read_stat(procfs_, process.facts->id.pid) : std::nullopt;
  const bool pid_reused = stat && stat->id != process.facts->id;
  if (!process.facts || pid_reused) {
    process.facts = read_facts(procfs_, process.driver_pid);
    if (process.facts) add_job_and_container(procfs_, process.facts.edit());
    stat = process.facts ? read_stat(procfs_, process.facts->id.pid) : std::nullopt;
  }
  if (!process.facts) {
    process.lookup = exists_unseen(procfs_, process.driver_pid) ? Lookup::hidden : Lookup::exited;
    process.short_lived = process.lookup == Lookup::exited && was_given_out_lately(process.driver_pid);
    return;
  }
  const bool alive = stat ? !stat->dead : file_exists(procfs_ / std::to_string(process.facts->id.pid));
  process.lookup = alive ? Lookup::found : Lookup::exited;
}

bool ProcessResolver::was_given_out_lately(int pid) const {
  const auto latest = latest_pid(procfs_);
  if (!latest || !latest_pid_at_start_) return false;
  const bool wrapped = *latest < *latest_pid_at_start_;
  return wrapped ? pid > *latest_pid_at_start_ || pid <= *latest
                 : pid > *latest_pid_at_start_ && pid <= *latest;
}

}  // namespace gputare
