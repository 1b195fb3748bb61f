#pragma once

#include <map>

#include "base/os/files.hpp"
#include "commands/slurm_hooks/numbering.hpp"
#include "record/model/process.hpp"

namespace gputare::hooks {

enum class Tenant {
  of_the_job,  // in its cgroup, or below one of its slurmstepds
  escaped,     // in no job, but the job's user started it with the job's id in its environment
  sharer,      // of another job, to which Slurm has given one of the same GPUs
  stranger,
};

/// What a process is to the job. It reads /proc once for each.
class Tenants {
 public:
  Tenants(const Job& job, Path procfs) : job_(job), procfs_(std::move(procfs)) {}

  Tenant classify(const ProcessFacts& process);
  bool is_the_jobs(const ProcessFacts& process);

 private:
  [[nodiscard]] bool has_escaped(const ProcessFacts& process) const;
  [[nodiscard]] bool was_given_our_gpu(const ProcessFacts& process) const;

  const Job& job_;
  Path procfs_;
  std::map<ProcessId, Tenant> known_;
};

/// It is known to use only MIG instances or partitions of `gpu` that are not among `devices`.
bool is_on_other_parts(const GpuProcess& process, const GpuInfo& gpu, const Devices& devices);

}  // namespace gputare::hooks
