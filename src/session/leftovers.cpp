#include "session/leftovers.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "base/text.hpp"
#include "node/process/device_holders.hpp"
#include "node/process/procfs.hpp"

namespace gputare {
namespace {

struct Leftover {
  ProcessId id;
  std::string whereabouts;
  /// Whether the PID means the same process in the supervisor's namespace.
  bool in_reach = is_living(id);
};

// Where the driver's PIDs are the host's, the run's processes are known only by the devices that they have
// open.
void add_device_holders(const TargetContext& run, ProcessId command, Vendor vendor,
                        std::vector<Leftover>& found) {
  const auto is_young = [&](const ProcessId& child) {
    return child >= command && child > run.header.supervisor;
  };
  for (const auto& id : descendants(run.options.parent.value_or(::getpid()), is_young)) {
    const auto stat = read_stat("/proc", id.pid);
    if (stat && holds_device(id.pid, vendor))
      found.push_back({id, fmt::format("pid {} ({}) with a GPU open", id.pid, printable(stat->name))});
  }
}

std::vector<Leftover> find_leftovers(const TargetContext& run, const std::vector<int>& indexes,
                                     const RunIdentity& identity) {
  Policy without_own = run.options.policy;
  without_own.own.clear();  // A server that was up before the run is meant to stay.
  std::vector<Leftover> found;
  std::set<Vendor> unresolved;
  for (const int index : indexes) {
    const auto& gpu = run.supervisor.node().at(index);
    if (!gpu.processes) continue;
    for (const auto& process : *gpu.processes) {
      if (process.lookup == Lookup::other_namespace) unresolved.insert(gpu.info.vendor);
      // A process that is older than gputare, such as its caller, is meant to stay too.
      if (process.lookup != Lookup::found ||
          (identity.on_supervisor_node && process.facts->id < identity.supervisor))
        continue;
      if (owner_of(process, without_own, &identity, false) == Owner::ours)
        found.push_back({process.facts->id, fmt::format("{} on {}", describe(process), label(gpu.info))});
    }
  }
  if (identity.on_supervisor_node)
    for (const Vendor vendor : unresolved) add_device_holders(run, *identity.command, vendor, found);
  return found;
}

void end_leftovers(Supervisor& supervisor, const std::vector<Leftover>& leftovers) {
  std::vector<ProcessId> processes(leftovers.size());
  std::ranges::transform(leftovers, processes.begin(), &Leftover::id);
  end_processes(supervisor, processes, time_for_a_process_to_end);
}

constexpr Seconds level_for_long_enough = 2s;
constexpr Seconds longest_afterwatch = 5s;

struct Suspect {
  int index;
  Bytes opening;
  Bytes level;
  Time level_since;
};

bool has_living_process(const GpuState& gpu) {
  return !gpu.processes || std::ranges::any_of(*gpu.processes, [](const GpuProcess& process) {
    return process.lookup != Lookup::exited;
  });
}

}  // namespace

bool is_living(const ProcessId& process) {
  const auto stat = read_stat("/proc", process.pid);
  return stat && !stat->dead && identify(process.pid) == process;
}

void end_processes(Supervisor& supervisor, std::span<const ProcessId> processes, Seconds patience) {
  for (const int signal : {SIGTERM, SIGKILL}) {
    for (const auto& process : processes)
      if (is_living(process) && ::kill(process.pid, signal) == 0) ::kill(process.pid, SIGCONT);
    const Time deadline = after(BootClock::now(), patience);
    while (std::ranges::any_of(processes, is_living) && BootClock::now() < deadline)
      supervisor.poll(after(BootClock::now(), 10ms));
  }
}

void settle_leftovers(const TargetContext& run, const std::vector<int>& indexes, RunIdentity identity) {
  if (identity.supervisor_step)
    identity.supervisor_step->task.reset();  // A sibling task's processes are its own affair.
  const auto leftovers = find_leftovers(run, indexes, identity);
  if (run.options.kill_leftovers) end_leftovers(run.supervisor, leftovers);
  for (const auto& leftover : leftovers) {
    const auto what = "the command has ended, but left " + leftover.whereabouts;
    if (!run.options.kill_leftovers) {
      run.warn_later({what, "--kill-leftovers ends such processes"});
    } else if (!leftover.in_reach || is_living(leftover.id)) {
      run.warn_later({what + "; it could not be ended",
                      "it is another user's or another container's, or stuck in the driver"});
    } else {
      run.warn_later({what + "; it has now been ended"});
    }
  }
}

void LingeringMemory::note_opening(const NodeState& node, const std::vector<int>& indexes) {
  if (node.hello().sees_host_pids) return;
  for (const int index : indexes) {
    const auto& gpu = node.at(index);
    if (gpu.sample.memory_used && !gpu.info.lists_host_pids && !gpu.info.shares_host_memory)
      gpus_[gpu.info.uuid] = {index, *gpu.sample.memory_used};
  }
}

void LingeringMemory::note(const ProcessesListed& listed) {
  const auto gpu = gpus_.find(listed.gpu);
  if (gpu != gpus_.end() && std::ranges::any_of(listed.processes, [](const GpuProcess& process) {
        return process.memory.value_or(Bytes{0}) == Bytes{0};
      }))
    gpu->second.lacks_sizes = true;
}

std::vector<Lingered> LingeringMemory::find(Supervisor& supervisor, const Thresholds& thresholds) const {
  const Time start = BootClock::now();
  std::vector<Suspect> suspects;
  for (const auto& [uuid, gpu] : gpus_)
    if (gpu.lacks_sizes) suspects.push_back({gpu.index, gpu.opening, gpu.opening, start});

  std::vector<Lingered> found;
  const auto is_settled = [&](Suspect& suspect) {
    const auto& gpu = supervisor.node().at(suspect.index);
    const auto& used = gpu.sample.memory_used;
    if (!used || *used - suspect.opening <= thresholds.unaccounted_memory || has_living_process(gpu))
      return true;
    if (!gpu.processes->empty() || suspect.level - *used > thresholds.unaccounted_spread) {
      suspect.level_since = *gpu.sampled_at;
      suspect.level = *used;
    }
    suspect.level = std::max(suspect.level, *used);
    const Seconds lasted = *gpu.sampled_at - suspect.level_since;
    if (lasted >= level_for_long_enough) found.push_back({gpu.info.uuid, *used - suspect.opening, lasted});
    return lasted >= level_for_long_enough;
  };
  while (true) {
    for (auto suspect = suspects.begin(); suspect != suspects.end();)
      suspect = is_settled(*suspect) ? suspects.erase(suspect) : suspect + 1;
    if (suspects.empty() || !supervisor.can_go_on() || BootClock::now() - start >= longest_afterwatch)
      return found;
    supervisor.poll(after(start, longest_afterwatch));
  }
}

}  // namespace gputare
