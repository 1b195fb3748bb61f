#include "node/process/container_watch.hpp"

#include <unistd.h>

#include <algorithm>

#include "node/process/cgroup.hpp"
#include "node/process/container_client.hpp"
#include "node/process/container_facts.hpp"

namespace gputare {
namespace {

// After `docker run -d`, the `docker wait` that names the container may come a little later than its process.
constexpr Seconds search_span = 3s;
constexpr Seconds search_interval = 400ms;
constexpr Seconds remembered_for = 1min;

}  // namespace

ContainerWatch::ContainerWatch(Orders orders, OwnProcesses own)
    : orders_(std::move(orders)), own_(own), own_container_(read_membership("/proc", ::getpid()).container) {}

std::vector<ProcessFacts*> ContainerWatch::in_other_containers(ProcessesListed& listed) const {
  std::vector<ProcessFacts*> found;
  for (GpuProcess& process : listed.processes) {
    if (!process.facts || !process.facts->container) continue;
    const std::string& id = process.facts->container->id;
    if (!id.empty() && (!own_container_ || own_container_->id != id)) found.push_back(&process.facts.edit());
  }
  return found;
}

void ContainerWatch::inspect(ProcessesListed& listed, Time now) {
  const auto processes = in_other_containers(listed);
  if (processes.empty()) return;
  const std::lock_guard lock{mutex_};
  for (const ProcessFacts* process : processes)
    if (own_.is_young(process->id)) look_for_clients(process->id, now);
  listed.own_clients = clients_;

  const bool needs_names =
      orders_.needs_names ||
      std::ranges::any_of(clients_, [](const ContainerClient& client) { return client.target.has_value(); });
  for (ProcessFacts* process : processes) {
    Container& container = *process->container;
    Known& known = containers_[container.id];
    known.last_seen = now;
    if (!clients_.empty() && !known.start_ticks)
      known.start_ticks =
          read_container_start(orders_.procfs, container.id).value_or(container.entered_ticks);
    container.start_ticks = known.start_ticks;
    if (needs_names && !container.name && !known.name.valid() && orders_.lookup_timeout > 0s)
      known.name = std::async(std::launch::async, ask_container_name, container, orders_.lookup_timeout);
  }
  forget_the_departed(now);
}

void ContainerWatch::look_for_clients(const ProcessId& process, Time now) {
  const bool newcomer = met_.insert_or_assign(process, now).second;
  if (newcomer) last_newcomer_ = now;
  const bool again = now - last_newcomer_ <= search_span && now - last_search_ >= search_interval;
  if (now == last_search_ || (!newcomer && !again)) return;
  clients_ = find_container_clients(own_.list());
  last_search_ = now;
}

void ContainerWatch::forget_the_departed(Time now) {
  std::erase_if(met_, [&](const auto& process) { return now - process.second > remembered_for; });
  std::erase_if(containers_, [&](const auto& container) {
    return now - container.second.last_seen > remembered_for + orders_.lookup_timeout;
  });
}

void ContainerWatch::add_names(ProcessesListed& listed, bool patient) {
  const Time deadline = after(BootClock::now(), patient ? orders_.lookup_timeout : 0s);
  for (ProcessFacts* process : in_other_containers(listed)) {
    std::unique_lock lock{mutex_};
    const auto name = containers_[process->container->id].name;
    lock.unlock();
    if (name.valid() && name.wait_for(deadline - BootClock::now()) == std::future_status::ready && name.get())
      process->container->name = name.get();
  }
}

}  // namespace gputare
