#include "commands/slurm_hooks/gpu_check.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "judge/gate/readiness.hpp"
#include "judge/ownership/ownership.hpp"
#include "node/process/procfs.hpp"

namespace gputare::hooks {
namespace {

/// A process may have written over its environment, or been started without one, so its ancestors of the
/// same user are asked in turn.
std::optional<std::string> inherited(const Path& procfs, const ProcessFacts& process, std::string_view name) {
  if (auto own = Environment{procfs, process.id.pid}.get(name)) return own;
  for (const auto& ancestor : process.ancestors) {
    if (read_uid(procfs, ancestor.id.pid) != process.uid) break;
    if (auto theirs = Environment{procfs, ancestor.id.pid}.get(name)) return theirs;
  }
  return std::nullopt;
}

// The MPS server runs outside any job, on behalf of all of its clients.
bool is_mps_server(const GpuProcess& process) {
  return process.facts && !process.facts->slurm && process.facts->name.starts_with("nvidia-cuda-mps");
}

class GpuChecker {
 public:
  GpuChecker(const HookContext& context, const GpuState& gpu, const JobDevices& devices,
             JobProcesses& job_processes)
      : context_(context),
        gpu_(gpu),
        devices_(devices),
        job_processes_(job_processes),
        policy_(context.options.policy) {}

  GpuCheck run(const MemoryTrend& trend) && {
    if (gpu_.processes) sort_out(*gpu_.processes);
    const bool sees_host_pids = context_.supervisor.node().hello().sees_host_pids;
    for (const auto& obstacle : check_readiness(gpu_, trend, policy_, sees_host_pids, {}).obstacles)
      take(obstacle);
    return std::move(check_);
  }

 private:
  void sort_out(const std::vector<GpuProcess>& processes) {
    for (const auto& process : processes)
      if (owner_of(process, context_.options.policy, nullptr, false) != Owner::ignored &&
          account_for(process))
        excuse(process);
    for (const auto& process : processes)
      if (is_mps_server(process) && (context_.job.uses_mps || shared_)) excuse(process);
  }

  bool account_for(const GpuProcess& process) {
    if (is_on_other_parts(process, gpu_.info, devices_)) return true;
    if (!process.facts) return false;
    if (context_.hook == Hook::epilog && job_processes_.is_the_jobs(*process.facts)) {
      check_.leftovers.push_back(process);
      check_.lines.push_back({HookCondition::leftovers, {"the job has left " + describe(process), advice()}});
      check_.may_clear = true;
      return true;
    }
    const Relation relation = job_processes_.classify(*process.facts);
    if (relation == Relation::sharer) {
      shared_ = true;
      check_.lines.push_back({.text = {"shared with job " + job_id_of(*process.facts).value_or("unknown")}});
    }
    return relation == Relation::sharer || relation == Relation::of_the_job;
  }

  [[nodiscard]] std::string advice() const {
    return context_.options.kill ? "it is stuck in the driver: look for GPU errors in dmesg"
                                 : "--kill ends such processes";
  }

  void excuse(const GpuProcess& process) { policy_.own.push_back({.pid = process.driver_pid}); }

  /// Whether the GPU's memory and load include those of other jobs, so that this job cannot be blamed for
  /// them.
  [[nodiscard]] bool readings_include_others() const {
    const auto parts = std::ranges::count_if(devices_, [&](const JobDevice& device) {
      return device.gpu->index == gpu_.info.index && device.unit != nullptr;
    });
    return shared_ ||
           (parts > 0 && parts < std::ssize(gpu_.info.units) && gpu_.info.watched_instances.empty());
  }

  void take(const Obstacle& obstacle) {
    const std::string& kind = obstacle.kind;
    if (kind.starts_with("unread") || obstacle.permanent)
      return check_.lines.push_back(
          {HookCondition::error, {obstacle.message, "see gputare status, and dmesg"}});
    const bool is_a_foreign_process = kind.starts_with("process") || kind == "more";
    if (!is_a_foreign_process && readings_include_others()) return;
    check_.lines.push_back({HookCondition::busy, {obstacle.message}});
    // Memory can be freed in steps with long pauses between them, and only the epilog has time to wait for
    // that.
    check_.may_clear =
        check_.may_clear || (context_.hook == Hook::epilog ? !is_a_foreign_process : obstacle.passing);
  }

  const HookContext& context_;
  const GpuState& gpu_;
  const JobDevices& devices_;
  JobProcesses& job_processes_;
  Policy policy_;
  bool shared_ = false;
  GpuCheck check_;
};

}  // namespace

Relation JobProcesses::classify(const ProcessFacts& process) {
  const auto [known, is_new] = known_.try_emplace(process.id, Relation::foreign);
  Relation& relation = known->second;
  if (!is_new) return relation;
  if (!process.slurm) {
    if (has_escaped(process)) relation = Relation::escaped;
  } else if (process.slurm->is_in_job(job_.id) || process.slurm->is_in_job(job_.sluid.value_or(""))) {
    relation = Relation::of_the_job;
  } else if (was_given_our_gpu(process)) {
    relation = Relation::sharer;
  }
  return relation;
}

bool JobProcesses::is_the_jobs(const ProcessFacts& process) {
  const Relation relation = classify(process);
  return relation == Relation::of_the_job || relation == Relation::escaped;
}

// Anybody can set the variable, but only the job's user can have its uid.
bool JobProcesses::has_escaped(const ProcessFacts& process) const {
  if (!job_.uid || process.uid != job_.uid) return false;
  const auto id = inherited(procfs_, process, "SLURM_JOB_ID");
  return id && (id == job_.id || id == job_.leader_id);
}

// A hook's variables are the same for a shard as for a whole GPU, so the other job's variables must show the
// sharing. A process that forges them gains only that it is not blamed.
bool JobProcesses::was_given_our_gpu(const ProcessFacts& process) const {
  auto numbers = inherited(procfs_, process, "SLURM_STEP_GPUS");
  // In an srun task, SLURM_JOB_GPUS names the GPUs of the batch script's node, which may be another node.
  if (!numbers && !parse_integer<unsigned>(process.slurm->step.value_or("")))
    numbers = inherited(procfs_, process, "SLURM_JOB_GPUS");
  return numbers && std::ranges::any_of(split(*numbers, ','), [&](std::string_view text) {
           const auto number = parse_integer<unsigned>(text);
           return number && std::ranges::count(job_.gpus, number, &GpuEntry::number) > 0;
         });
}

bool is_on_other_parts(const GpuProcess& process, const GpuInfo& gpu, const JobDevices& devices) {
  if (process.mig_instances.empty() && process.partitions.empty()) return false;
  return std::ranges::none_of(devices, [&](const JobDevice& device) {
    if (device.gpu->index != gpu.index) return false;
    if (device.unit == nullptr) return true;
    const MigInstance instance{device.unit->gpu_instance.value_or(-1),
                               device.unit->compute_instance.value_or(0)};
    return std::ranges::count(process.mig_instances, instance) > 0 ||
           std::ranges::count(process.partitions, device.unit - device.gpu->units.data()) > 0;
  });
}

GpuCheck check_gpu(const HookContext& context, const GpuState& gpu, const MemoryTrend& trend,
                   const JobDevices& devices, JobProcesses& job_processes) {
  return GpuChecker{context, gpu, devices, job_processes}.run(trend);
}

}  // namespace gputare::hooks
