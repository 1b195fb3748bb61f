#include "run/leftovers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "ownership/ownership.hpp"
#include "process/procfs.hpp"

namespace gputare {
namespace {

constexpr Seconds time_for_leftovers_to_end = 5s;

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

// By its start time too: the PID may have been given out again, or be another namespace's.
bool is_living(const Leftover& leftover) {
  const auto stat = read_stat("/proc", leftover.id.pid);
  return stat && !stat->dead && identify(leftover.id.pid) == leftover.id;
}

void end_leftovers(Lead& lead, const std::vector<Leftover>& leftovers) {
  for (const int signal : {SIGTERM, SIGKILL}) {
    for (const auto& leftover : leftovers)
      if (is_living(leftover) && ::kill(leftover.id.pid, signal) == 0) ::kill(leftover.id.pid, SIGCONT);
    const Time deadline = after(BootClock::now(), time_for_leftovers_to_end);
    while (std::ranges::any_of(leftovers, is_living) && BootClock::now() < deadline)
      lead.pump(after(BootClock::now(), 10ms));
  }
}

}  // namespace

void settle_leftovers(const RunContext& run, const std::vector<int>& indexes, ProcessId command) {
  auto leftovers = find_leftovers(run, indexes, command);
  const auto out_of_reach = std::ranges::stable_partition(leftovers, is_living).begin();
  if (run.options.kill_leftovers) end_leftovers(run.lead, leftovers);
  for (auto leftover = leftovers.begin(); leftover != leftovers.end(); ++leftover) {
    const auto what = "the command has ended, but left " + leftover->whereabouts;
    if (!run.options.kill_leftovers) {
      run.warn_later({what, "--kill-leftovers ends such processes"});
    } else if (leftover >= out_of_reach || is_living(*leftover)) {
      run.warn_later({what + ", which could not be ended",
                      "it is another user's or another container's, or stuck in the driver"});
    } else {
      run.warn_later({what + ", which has now been ended"});
    }
  }
}

}  // namespace gputare
