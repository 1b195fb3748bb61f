#include "commands/slurm_hooks/tenants.hpp"

#include <algorithm>

#include "base/text.hpp"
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

}  // namespace

Tenant Tenants::classify(const ProcessFacts& process) {
  const auto [known, is_new] = known_.try_emplace(process.id, Tenant::stranger);
  Tenant& tenant = known->second;
  if (!is_new) return tenant;
  if (!process.slurm) {
    if (has_escaped(process)) tenant = Tenant::escaped;
  } else if (process.slurm->is_in_job(job_.id) || process.slurm->is_in_job(job_.sluid.value_or(""))) {
    tenant = Tenant::of_the_job;
  } else if (was_given_our_gpu(process)) {
    tenant = Tenant::sharer;
  }
  return tenant;
}

bool Tenants::is_the_jobs(const ProcessFacts& process) {
  const Tenant tenant = classify(process);
  return tenant == Tenant::of_the_job || tenant == Tenant::escaped;
}

// Anybody can set the variable, but only the job's user can have its uid.
bool Tenants::has_escaped(const ProcessFacts& process) const {
  if (!job_.uid || process.uid != job_.uid) return false;
  const auto id = inherited(procfs_, process, "SLURM_JOB_ID");
  return id && (id == job_.id || id == job_.leader_id);
}

// A hook's variables are the same for a shard as for a whole GPU, so the other job's must tell. Forging them
// only spares a process the blame.
bool Tenants::was_given_our_gpu(const ProcessFacts& process) const {
  auto numbers = inherited(procfs_, process, "SLURM_STEP_GPUS");
  // In an srun task, the job's variable is that of the batch script's node.
  if (!numbers && !parse_integer<unsigned>(process.slurm->step.value_or("")))
    numbers = inherited(procfs_, process, "SLURM_JOB_GPUS");
  return numbers && std::ranges::any_of(split(*numbers, ','), [&](std::string_view text) {
           const auto number = parse_integer<unsigned>(text);
           return number && std::ranges::count(job_.gpus, number, &GpuEntry::number) > 0;
         });
}

bool is_on_other_parts(const GpuProcess& process, const GpuInfo& gpu, const Devices& devices) {
  if (process.mig_instances.empty() && process.partitions.empty()) return false;
  return std::ranges::none_of(devices, [&](const Device& device) {
    if (device.gpu->index != gpu.index) return false;
    if (device.unit == nullptr) return true;
    const MigInstance instance{device.unit->gpu_instance.value_or(-1),
                               device.unit->compute_instance.value_or(0)};
    return std::ranges::count(process.mig_instances, instance) > 0 ||
           std::ranges::count(process.partitions, device.unit - device.gpu->units.data()) > 0;
  });
}

}  // namespace gputare::hooks
