#include "commands/monitor/page_data.hpp"

#include <cmath>
#include <map>
#include <span>

namespace gputare::monitor {
namespace {

using ProcessGroups = std::map<std::string, ProcessGroup>;

// These are the label names that Meta's GCM uses.
ProcessGroup job_group(const std::string& id, const JobDetails& job) {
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

// These are dcgm-exporter's label names, except for container_id.
ProcessGroup container_group(const Container& container) {
  return {{{"container_id", container.id},
           {"container", container.name.value_or("")},
           {"pod", container.pod.value_or("")},
           {"namespace", container.pod_namespace.value_or("")},
           {"pod_uid", container.pod_uid.value_or("")}}};
}

ProcessGroup& find_or_add(ProcessGroups& groups, const std::string& key, ProcessGroup added) {
  added.processes = added.memory = 0.0;
  return groups.try_emplace(key, std::move(added)).first->second;
}

void charge(ProcessGroup& group, const GpuProcess& process) {
  *group.processes += 1;
  if (!process.memory) group.memory = process.memory.error();
  if (group.memory) *group.memory += process.memory->value;
}

std::vector<ProcessGroup> in_order(ProcessGroups groups) {
  std::vector<ProcessGroup> list;
  list.reserve(groups.size());
  for (auto& [key, group] : groups) list.push_back(std::move(group));
  return list;
}

}  // namespace

double PageData::to_unix(Time moment) const { return std::round((unix_time - (time - moment)) / 1ms) / 1000; }

GpuPageData page_data_of(const GpuState& gpu, bool stale, const Hello& hello, const JobCache& jobs) {
  GpuPageData data{.state = &gpu, .stale = stale};
  for (const auto& driver : hello.drivers)
    if (driver.vendor == gpu.info.vendor) data.driver_version = driver.version;

  const bool listed = data.is_up() && gpu.processes;
  ProcessGroups by_job;
  ProcessGroups by_container;
  ProcessGroups by_user;
  for (const auto& id : jobs.allocated(gpu.info.uuid)) {
    ProcessGroup& job = find_or_add(by_job, id, job_group(id, jobs.details(id)));
    job.allocated = true;
    if (!listed) job.processes = job.memory = Missing::failed;
  }
  for (const GpuProcess& process : listed ? std::span{*gpu.processes} : std::span<const GpuProcess>{}) {
    if (!process.facts) continue;
    if (const auto id = jobs.job_of(process))
      charge(find_or_add(by_job, *id, job_group(*id, jobs.details(*id))), process);
    if (const auto& container = process.facts->container) {
      const auto key = container->id + container->pod_uid.value_or("");
      charge(find_or_add(by_container, key, container_group(*container)), process);
    }
    if (const auto& user = process.facts->user)
      charge(find_or_add(by_user, *user, {{{"username", *user}}}), process);
  }
  data.jobs = in_order(std::move(by_job));
  data.containers = in_order(std::move(by_container));
  data.users = in_order(std::move(by_user));
  return data;
}

}  // namespace gputare::monitor
