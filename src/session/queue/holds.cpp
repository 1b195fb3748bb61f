#include "session/queue/holds.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "node/keeper/survey.hpp"
#include "node/lease/giving_way.hpp"
#include "node/lease/lease_files.hpp"
#include "node/lease/ticket_files.hpp"
#include "node/process/procfs.hpp"
#include "node/process/stopped.hpp"
#include "output/locks.hpp"
#include "session/lock/keeping.hpp"

namespace gputare {
namespace {

// The agent wakes a supervisor that is stopped, and the keeper restores. So neither may be stopped itself.
void continue_helpers(int supervisor) {
  for (const ProcessId& id : descendants(supervisor, [](const ProcessId& /*child*/) { return true; })) {
    const auto stat = read_stat("/proc", id.pid);
    if (stat && (stat->name == "gputare-agent" || stat->name == "gputare-keeper") && is_stopped(id.pid))
      ::kill(id.pid, SIGCONT);
  }
}

}  // namespace

std::vector<Hold> survey_holds(const Path& state_dir) {
  auto holds = survey_standing_locks(state_dir);
  for (const SeenTicket& seen : TicketReader{leases_folder(state_dir), {}}.read()) {
    const Ticket& ticket = seen.ticket;
    if (!ticket.holds() || ticket.brief) continue;
    const Seconds age =
        std::max<Seconds>(BootClock::now().time_since_epoch() - ticket.held_since, Seconds{0});
    for (const auto& gpu : ticket.gpus)
      holds.push_back({.gpu = gpu,
                       .kind = ticket.kind,
                       .uid = seen.uid,
                       .user = seen.user,
                       .run_id = ticket.run_id,
                       .pid = ticket.pid,
                       .stopped = is_stopped(ticket.pid),
                       .age = age,
                       .idle = std::min(seen.untouched_for, age),
                       .longest_idle = ticket.longest_idle});
  }
  std::ranges::sort(holds, std::greater{}, &Hold::age);
  return holds;
}

bool has_forgotten_hold(const Path& state_dir, const std::vector<std::string>& gpus) {
  return !gpus.empty() && std::ranges::any_of(survey_holds(state_dir), [&](const Hold& hold) {
    return hold.is_forgotten() && std::ranges::count(gpus, hold.gpu) > 0;
  });
}

Result<> end_holds(Supervisor& supervisor, const Options& options, const std::vector<Hold>& holds) {
  std::map<std::string, EndOrder> orders;
  for (const Hold& hold : holds)
    if (orders.try_emplace(hold.run_id, options.state_dir, hold.run_id).second) continue_helpers(*hold.pid);
  const Time deadline = after(BootClock::now(), time_for_a_hold_to_end + time_to_restore(options));
  while (true) {
    auto left = survey_holds(options.state_dir);
    std::erase_if(left, [&](const Hold& hold) { return !orders.contains(hold.run_id); });
    if (left.empty()) return {};
    if (BootClock::now() >= deadline || supervisor.interruption())
      return fail(fmt::format("{} is still {}", label_uuids(supervisor.node().hello(), {left.front().gpu}),
                              describe(left.front())),
                  "it does not answer: end that process with kill -KILL, and run gputare restore again");
    supervisor.poll(after(BootClock::now(), 50ms));
  }
}

}  // namespace gputare
