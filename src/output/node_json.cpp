#include "output/node_json.hpp"

#include "output/json.hpp"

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

Json seen_lock_json(const SeenLock& lock) {
  return {{"gpu", lock.gpu},
          {"clock_mhz", number_or_null(lock.settings.clock)},
          {"named_clock", or_null(lock.settings.named_clock)},
          {"memory_clock_mhz", number_or_null(lock.settings.memory_clock)},
          {"power_limit_watts", number_or_null(lock.settings.power_limit)},
          {"vboost", or_null(lock.settings.vboost)},
          {"user", lock.user},
          {"uid", lock.uid},
          {"pid", lock.until == Until::run_ends && lock.pid > 0 ? Json(lock.pid) : Json()},
          {"job_id", or_null(lock.job_id)},
          {"until", name_of(lock.until)},
          {"since_unix_seconds", number_or_null(lock.since, 3)},
          {"expires_unix_seconds", number_or_null(lock.expires, 3)},
          {"abandoned", lock.abandoned}};
}

Json hold_json(const Hold& hold) {
  return {{"gpu", hold.gpu},
          {"kind", name_of(hold.kind)},
          {"user", hold.user},
          {"uid", hold.uid},
          {"pid", or_null(hold.pid)},
          {"stopped", hold.stopped},
          {"age_seconds", number_or_null(std::optional{hold.age}, 1)},
          {"idle_seconds", number_or_null(hold.idle, 1)}};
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
  json.add("lease",
           gpu.lessee
               ? Json{{"pid", gpu.lessee->pid}, {"user", gpu.lessee->user}, {"command", gpu.lessee->command}}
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
  return {{"pid", facts.id.pid},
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

Json holders_of(const GpuState& gpu) {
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

std::string who_json(const NodeView& node) { return node_document(node, holders_of); }

std::string wait_json(const GateEnded& gate, const std::optional<Error>& error,
                      const std::vector<std::string>& ready_gpus) {
  const auto blockers = error ? std::vector<Blocker>{{"", error->what, error->next_step}} : gate.blockers;
  return document({{"ready", gate.ready},
                   {"waited_seconds", gate.waited.count()},
                   {"gpus", ready_gpus},
                   {"blockers", array_of(blockers, blocker_json)},
                   {"notes", array_of(gate.notes, blocker_json)},
                   {"error", or_null(error)}});
}

std::string start_json(const std::string& run_id, const std::vector<std::string>& gpus,
                       const std::string& record) {
  return document({{"run_id", run_id}, {"gpus", gpus}, {"record", record}, {"error", nullptr}});
}

std::string lock_json(const LockResult& result) {
  return document({{"locks", array_of(result.locks, seen_lock_json)},
                   {"route", or_null(result.route)},
                   {"error", or_null(result.restore_error ? result.restore_error : result.error)}});
}

std::string restore_json(const RestoreResult& result) {
  return document({{"restored", result.restored},
                   {"kept", array_of(result.kept, seen_lock_json)},
                   {"ended_holds", array_of(result.ended_holds, hold_json)},
                   {"kept_holds", array_of(result.kept_holds, hold_json)},
                   {"error", or_null(result.restore_error ? result.restore_error : result.error)}});
}

std::string reports_json(const std::vector<std::string>& summaries, int exit_code) {
  return document({{"exit_code", exit_code}, {"runs", array_of(summaries, Json::from_text)}});
}

}  // namespace gputare
