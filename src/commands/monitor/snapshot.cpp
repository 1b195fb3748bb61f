#include "commands/monitor/snapshot.hpp"

#include <cmath>
#include <map>

namespace gputare::monitor {
namespace {

using Holders = std::map<std::string, Holder>;

// GCM's names.
Holder job_holder(const std::string& id, const JobDetails& job) {
  return {{{"job_id", id},
           {"job_name", job.name.value_or("")},
           {"username", job.user.value_or("")},
           {"account", job.account.value_or("")},
           {"partition", job.partition.value_or("")},
           {"qos", job.qos.value_or("")},
           {"num_nodes", job.node_count ? std::to_string(*job.node_count) : ""},
           {"array_job_id", job.array_job.value_or("")},
           {"array_task_id", job.array_task.value_or("")}}};
}

// dcgm-exporter's names, but for the id.
Holder container_holder(const Container& container) {
  return {{{"container_id", container.id},
           {"container", container.name.value_or("")},
           {"pod", container.pod.value_or("")},
           {"namespace", container.pod_namespace.value_or("")},
           {"pod_uid", container.pod_uid.value_or("")}}};
}

Holder& enrol(Holders& holders, const std::string& key, Holder newcomer) {
  newcomer.processes = newcomer.memory = 0.0;
  return holders.try_emplace(key, std::move(newcomer)).first->second;
}

void charge(Holder& holder, const GpuProcess& process) {
  *holder.processes += 1;
  if (!process.memory) holder.memory = process.memory.error();
  if (holder.memory) *holder.memory += process.memory->value;
}

std::vector<Holder> in_order(Holders holders) {
  std::vector<Holder> list;
  list.reserve(holders.size());
  for (auto& [key, holder] : holders) list.push_back(std::move(holder));
  return list;
}

}  // namespace

double Snapshot::to_unix(Time moment) const { return std::round((unix_time - (time - moment)) / 1ms) / 1000; }

GpuSnapshot snapshot_of(const Watched& gpu, bool stale, const Hello& hello, const JobCache& jobs) {
  GpuSnapshot shot{.watched = &gpu, .stale = stale};
  for (const auto& driver : hello.drivers)
    if (driver.vendor == gpu.info.vendor) shot.driver_version = driver.version;

  const bool listed = shot.is_up() && gpu.sample.process_count;
  Holders by_job;
  Holders by_container;
  Holders by_user;
  for (const auto& id : jobs.allocated(gpu.info.uuid)) {
    Holder& job = enrol(by_job, id, job_holder(id, jobs.details(id)));
    job.allocated = true;
    if (!listed) job.processes = job.memory = Missing::failed;
  }
  for (const GpuProcess& process : gpu.processes) {
    if (!listed || !process.facts) continue;
    if (const auto id = jobs.job_of(process))
      charge(enrol(by_job, *id, job_holder(*id, jobs.details(*id))), process);
    if (const auto& container = process.facts->container) {
      const auto key = container->id + container->pod_uid.value_or("");
      charge(enrol(by_container, key, container_holder(*container)), process);
    }
    if (const auto& user = process.facts->user)
      charge(enrol(by_user, *user, {{{"username", *user}}}), process);
  }
  shot.jobs = in_order(std::move(by_job));
  shot.containers = in_order(std::move(by_container));
  shot.users = in_order(std::move(by_user));
  return shot;
}

}  // namespace gputare::monitor
