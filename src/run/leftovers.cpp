#include "run/leftovers.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ownership/ownership.hpp"
#include "run/ending.hpp"

namespace gputare {
namespace {

struct Leftover {
  ProcessId id;
  std::string whereabouts;
};

std::vector<Leftover> find_leftovers(const RunContext& run, const std::vector<int>& indexes,
                                     ProcessId command) {
  const RunIdentity identity{run.header.run_id, run.header.lead, command};
  Policy without_own = run.options.policy;
  without_own.own.clear();  // A server that was up before the run is meant to stay.
  std::vector<Leftover> found;
  for (const int index : indexes) {
    const auto& gpu = run.lead.node().at(index);
    if (!gpu.processes) continue;
    for (const auto& process : *gpu.processes)
      if (process.lookup == Lookup::found && owner_of(process, without_own, &identity, false) == Owner::ours)
        found.push_back({process.facts->id, fmt::format("{} on {}", describe(process), label(gpu.info))});
  }
  return found;
}

bool lives(const Leftover& leftover) { return is_living(leftover.id); }

void end_leftovers(Lead& lead, const std::vector<Leftover>& leftovers) {
  std::vector<ProcessId> processes(leftovers.size());
  std::ranges::transform(leftovers, processes.begin(), &Leftover::id);
  end_processes(lead, processes, time_for_a_process_to_end);
}

}  // namespace

void settle_leftovers(const RunContext& run, const std::vector<int>& indexes, ProcessId command) {
  auto leftovers = find_leftovers(run, indexes, command);
  const auto out_of_reach = std::ranges::stable_partition(leftovers, lives).begin();
  if (run.options.kill_leftovers) end_leftovers(run.lead, leftovers);
  for (auto leftover = leftovers.begin(); leftover != leftovers.end(); ++leftover) {
    const auto what = "the command has ended, but left " + leftover->whereabouts;
    if (!run.options.kill_leftovers) {
      run.warn_later({what, "--kill-leftovers ends such processes"});
    } else if (leftover >= out_of_reach || lives(*leftover)) {
      run.warn_later({what + ", which could not be ended",
                      "it is another user's or another container's, or stuck in the driver"});
    } else {
      run.warn_later({what + ", which has now been ended"});
    }
  }
}

}  // namespace gputare
