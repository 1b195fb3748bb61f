#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/os/files.hpp"
#include "commands/slurm_hooks/context.hpp"
#include "commands/slurm_hooks/numbering.hpp"
#include "judge/gate/readiness.hpp"
#include "record/model/process.hpp"

namespace gputare::hooks {

enum class Relation {
  of_the_job,  // in its cgroup, or below one of its slurmstepds
  escaped,     // in no job, but the job's user started it with the job's id in its environment
  sharer,      // of another job, to which Slurm has given one of the same GPUs
  foreign,
};

/// Tells how each process relates to the job. It reads /proc once for each process.
class JobProcesses {
 public:
  JobProcesses(const Job& job, Path procfs) : job_(job), procfs_(std::move(procfs)) {}

  Relation classify(const ProcessFacts& process);
  bool is_the_jobs(const ProcessFacts& process);

 private:
  [[nodiscard]] bool has_escaped(const ProcessFacts& process) const;
  [[nodiscard]] bool was_given_our_gpu(const ProcessFacts& process) const;

  const Job& job_;
  Path procfs_;
  std::map<ProcessId, Relation> known_;
};

/// Whether the process is known to use only MIG instances or partitions of `gpu` that are not among
/// `devices`.
bool is_on_other_parts(const GpuProcess& process, const GpuInfo& gpu, const JobDevices& devices);

/// What a check has found on one of the job's GPUs.
struct GpuCheck {
  struct Line {
    std::optional<HookCondition> condition;
    Error text;
  };

  std::vector<Line> lines;
  /// In the epilog, the job's processes that are still on the GPU. Each has its `facts`.
  std::vector<GpuProcess> leftovers;
  /// Something is wrong that this hook should wait out.
  bool may_clear = false;
};

/// Applies the gate's check to the GPU's latest sample, leaving out what this job or a job that shares the
/// GPU causes.
GpuCheck check_gpu(const HookContext& context, const GpuState& gpu, const MemoryTrend& trend,
                   const JobDevices& devices, JobProcesses& job_processes);

}  // namespace gputare::hooks
