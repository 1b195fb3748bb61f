#include "session/queue/holds.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "judge/ownership/ownership.hpp"
#include "node/keeper/process_users.hpp"
#include "node/keeper/survey.hpp"
#include "node/lease/giving_way.hpp"
#include "node/lease/lease_files.hpp"
#include "node/process/procfs.hpp"
#include "output/locks.hpp"

namespace gputare {
namespace {

// The agent wakes a supervisor that is stopped, and the keeper restores the settings, so neither may be
// stopped itself.
void continue_helpers(int supervisor) {
  for (const ProcessId& id : descendants(supervisor, [](const ProcessId& /*child*/) { return true; })) {
    const auto stat = read_stat("/proc", id.pid);
    if (stat && (stat->name == "gputare-agent" || stat->name == "gputare-keeper") && is_stopped(id.pid))
      ::kill(id.pid, SIGCONT);
  }
}

constexpr Seconds check_interval = 250ms;
// After a longer pause this process must have been stopped, and the agent's latest events have yet to be
// read.
constexpr Seconds longest_pause = 2s;

Error explain_end(HoldEnd end, const Ticket& ticket) {
  const auto gave_up = [](const std::string& cause) {
    return "the run gave up its GPUs and their settings before its end, since " + cause;
  };
  if (end == HoldEnd::ordered) return {gave_up("gputare restore told it to"), "run again"};
  if (end == HoldEnd::too_long)
    return {gave_up("this site allows no hold longer than " + to_text(*ticket.longest_hold)),
            "make the run shorter, or have an administrator raise max-lock-time"};
  return {gave_up(fmt::format("nothing of yours had used them for {}, and somebody was waiting",
                              to_text(*ticket.longest_idle))),
          "run again, and do what needs no GPU before the run or after it"};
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

HoldWatch::HoldWatch(Reservation& reservation, const Options& options)
    : reservation_(reservation), options_(options) {
  reservation_.note_use();
  reservation_.flag_as_wanted({});
}

bool HoldWatch::is_in_use(const GpuState& gpu) const {
  const auto is_named = [&](const GpuProcess& process) {
    return owner_of(process, options_.policy, nullptr, false) == Owner::ours;
  };
  return may_be_in_use_by(gpu.processes, invoking_uid()) ||
         (gpu.processes && std::ranges::any_of(*gpu.processes, is_named));
}

std::optional<Error> HoldWatch::check(const NodeState& node, const std::vector<int>& indexes) {
  const Time now = BootClock::now();
  if (now - checked_at_ < check_interval || now - std::exchange(checked_at_, now) > longest_pause)
    return std::nullopt;
  const Ticket& ticket = reservation_.lease().ticket();
  if (std::ranges::any_of(indexes, [&](int index) { return is_in_use(node.at(index)); })) used_at_ = now;
  if (used_at_ == now && now - noted_at_ >= use_interval(ticket.longest_idle)) {
    noted_at_ = now;
    reservation_.note_use();
  }
  const auto end = reservation_.why_hold_ends(now - used_at_);
  return end ? std::optional{explain_end(*end, ticket)} : std::nullopt;
}

}  // namespace gputare
