#include "commands/slurm_hooks/gpu_check.hpp"

#include <algorithm>

#include "judge/gate/readiness.hpp"
#include "judge/ownership/ownership.hpp"

namespace gputare::hooks {
namespace {

// It runs outside any job, for all of its clients.
bool is_mps_server(const GpuProcess& process) {
  return process.facts && !process.facts->slurm && process.facts->name.starts_with("nvidia-cuda-mps");
}

class Checker {
 public:
  Checker(const Context& context, const GpuState& gpu, const Devices& devices, Tenants& tenants)
      : context_(context), gpu_(gpu), devices_(devices), tenants_(tenants), policy_(context.options.policy) {}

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
    if (context_.hook == Hook::epilog && tenants_.is_the_jobs(*process.facts)) {
      check_.leftovers.push_back(process);
      check_.lines.push_back({HookCondition::leftovers, {"the job has left " + describe(process), advice()}});
      check_.may_clear = true;
      return true;
    }
    const Tenant tenant = tenants_.classify(*process.facts);
    if (tenant == Tenant::sharer) {
      shared_ = true;
      check_.lines.push_back({.text = {"shared with job " + job_id_of(*process.facts).value_or("unknown")}});
    }
    return tenant == Tenant::sharer || tenant == Tenant::of_the_job;
  }

  [[nodiscard]] std::string advice() const {
    return context_.options.hooks.kill ? "it is stuck in the driver: look for GPU errors in dmesg"
                                       : "--kill ends such processes";
  }

  void excuse(const GpuProcess& process) { policy_.own.push_back({.pid = process.driver_pid}); }

  /// The GPU's memory and load are then not this job's alone to answer for.
  [[nodiscard]] bool figures_include_others() const {
    const auto parts = std::ranges::count_if(devices_, [&](const Device& device) {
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
    const bool is_a_stranger = kind.starts_with("process") || kind == "more";
    if (!is_a_stranger && figures_include_others()) return;
    check_.lines.push_back({HookCondition::busy, {obstacle.message}});
    // Memory can come back in steps, with long flat stretches between, for which only the epilog has time.
    check_.may_clear =
        check_.may_clear || (context_.hook == Hook::epilog ? !is_a_stranger : obstacle.passing);
  }

  const Context& context_;
  const GpuState& gpu_;
  const Devices& devices_;
  Tenants& tenants_;
  Policy policy_;
  bool shared_ = false;
  GpuCheck check_;
};

}  // namespace

GpuCheck check_gpu(const Context& context, const GpuState& gpu, const MemoryTrend& trend,
                   const Devices& devices, Tenants& tenants) {
  return Checker{context, gpu, devices, tenants}.run(trend);
}

}  // namespace gputare::hooks
