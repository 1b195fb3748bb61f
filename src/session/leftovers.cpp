#include "session/leftovers.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "node/process/device_holders.hpp"
#include "node/process/procfs.hpp"
#include "session/client/ending.hpp"

namespace gputare {
namespace {

struct Leftover {
  ProcessId id;
  std::string whereabouts;
  /// Its PID means that process here too.
  bool in_reach = is_living(id);
};

// Where the driver's PIDs are the host's, our processes are known only by the devices that they hold open.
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
      // What was there before gputare, such as its caller, is meant to stay too.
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

}  // namespace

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

}  // namespace gputare
