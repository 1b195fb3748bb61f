#include "output/json.hpp"

#include "commands/status/node_view.hpp"
#include "output/locks.hpp"

namespace gputare {
namespace {

using namespace output;

Json identity(const GpuInfo& gpu) {
  return {{"index", gpu.index},
          {"uuid", or_null(gpu.uuid)},
          {"vendor", name_of(gpu.vendor)},
          {"name", or_null(gpu.name)},
          {"pci_bus_id", or_null(gpu.pci_address)},
          {"minor", or_null(gpu.minor)}};
}

Json status_of(const GpuState& gpu) {
  Json json = identity(gpu.info);
  json.add("memory_total_bytes", number_or_null(gpu.info.memory_total));
  json.add("shared_memory_used_bytes", number_or_null(gpu.info.shared_memory_used));
  json.add("shared_memory_total_bytes", number_or_null(gpu.info.shared_memory_total));
  Json missing = Json::object();
  for (const auto& field : plain_fields) {
    const auto reading = field.get(gpu.sample);
    json.add(field.key, reading ? number(*reading) : Json());
    if (!reading) missing.add(field.key, name_of(reading.error()));
  }
  add_profile(json, missing, gpu.profile);
  json.add("missing", missing);
  json.add("top_clock_mhz", number_or_null(gpu.info.top_clock));
  json.add("top_memory_clock_mhz", number_or_null(gpu.info.top_memory_clock));
  json.add("memory_includes_reserve", gpu.info.memory_includes_reserve);
  json.add("power_covers_twin", gpu.info.power_covers_twin);
  Json settings = Json::object();
  for (const auto& setting : gpu.settings) settings.add(setting.name, setting.value);
  json.add("settings", settings);
  json.add("lock", gpu.lock ? seen_lock_json(*gpu.lock) : Json());
  json.add("lease", gpu.lessee ? Json{{"pid", gpu.lessee->pid == 0 ? Json() : Json(gpu.lessee->pid)},
                                      {"user", or_null(gpu.lessee->user)},
                                      {"command", gpu.lessee->pid == 0 ? Json() : Json(gpu.lessee->command)}}
                               : Json());
  json.add("holds", array_of(gpu.holds, hold_json));
  json.add("queue_length", gpu.queue_length);
  json.add("remarks", gpu.info.remarks);
  json.add("error", gpu.info.error ? Json(gpu.info.error->what) : Json());
  return json;
}

Json slurm_json(const ProcessFacts& facts) {
  if (!facts.slurm) return nullptr;
  const JobDetails job = facts.job.value_or(JobDetails{});
  return {{"job_id", or_null(job_id_of(facts))},
          {"job_name", or_null(job.name)},
          {"username", or_null(job.user)},
          {"account", or_null(job.account)},
          {"partition", or_null(job.partition)},
          {"qos", or_null(job.qos)},
          {"num_nodes", or_null(job.node_count)},
          {"array_job_id", or_null(job.array_job)},
          {"array_task_id", or_null(job.array_task)},
          {"step_id", or_null(facts.slurm->step)},
          {"step_component", or_null(facts.slurm->component)},
          {"rank", or_null(facts.slurm->task)},
          {"het_job_id", or_null(job.het_job)},
          {"het_job_offset", or_null(job.het_offset)},
          {"sluid", or_null(facts.slurm->sluid)}};
}

Json container_json(const std::optional<Container>& container) {
  if (!container) return nullptr;
  return {{"id", or_null(container->id)},     {"pod_uid", or_null(container->pod_uid)},
          {"pod", or_null(container->pod)},   {"namespace", or_null(container->pod_namespace)},
          {"name", or_null(container->name)}, {"runtime", or_null(container->runtime)}};
}

Json instance_json(const MigInstance& instance, const GpuInfo& gpu) {
  Json uuid;
  for (const ComputeUnit& unit : gpu.units)
    if (unit.gpu_instance == instance.gpu_instance && unit.compute_instance == instance.compute_instance)
      uuid = or_null(unit.uuid);
  return {{"gpu_instance", instance.gpu_instance},
          {"compute_instance", instance.compute_instance},
          {"uuid", uuid}};
}

Json process_json(const GpuProcess& process, const GpuState& gpu) {
  const ProcessFacts facts = process.facts ? *process.facts : ProcessFacts{.id = {.pid = process.driver_pid}};
  return {{"pid", process.anonymous ? Json{} : Json(facts.id.pid)},
          {"name", or_null(facts.name)},
          {"user", or_null(facts.user)},
          {"memory_bytes", number_or_null(process.memory)},
          {"command", or_null(facts.command)},
          {"uid", or_null(facts.uid)},
          {"age_seconds", number_or_null(age_of(process, gpu), 2)},
          {"compute", process.compute},
          {"graphics", process.graphics},
          {"lookup", name_of(process.lookup)},
          {"mps_client", process.mps_client},
          {"mig_instances", array_of(process.mig_instances,
                                     [&](const MigInstance& one) { return instance_json(one, gpu.info); })},
          {"partitions", process.partitions},
          {"slurm", slurm_json(facts)},
          {"container", container_json(facts.container)}};
}

Json processes_of(const GpuState& gpu) {
  Json json = identity(gpu.info);
  // The memory of a process can rise a moment before that of its GPU does.
  json.add("unaccounted_memory_bytes",
           gpu.unlisted_memory ? number(std::max(gpu.unlisted_memory->value, 0.0)) : Json());
  const auto describe = [&](const GpuProcess& process) { return process_json(process, gpu); };
  json.add("processes", gpu.processes ? array_of(*gpu.processes, describe) : Json());
  json.add("error", gpu.info.error   ? Json(gpu.info.error->what)
                    : !gpu.processes ? Json("its process list cannot be read (" +
                                            std::string{name_of(gpu.processes.error())} + ")")
                                     : Json());
  return json;
}

std::string node_document(const NodeView& node, Json (*describe)(const GpuState&)) {
  return document({{"gpus", array_of(node.gpus, describe)},
                   {"drivers", array_of(node.hello.drivers, output::driver_json)},
                   {"node", or_null(node.name)},
                   {"host_name", or_null(node.hello.host_name)},
                   {"sees_host_pids", node.hello.sees_host_pids},
                   {"simulated", is_simulated(node.hello)},
                   {"error", or_null(node.error)}});
}

}  // namespace

std::string status_json(const NodeView& node) { return node_document(node, status_of); }

std::string who_json(const NodeView& node) { return node_document(node, processes_of); }

}  // namespace gputare
