#include "node/keeper/screening.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/text.hpp"
#include "record/model/policy.hpp"

namespace gputare {
namespace {

GpuProcess readings_of(const GpuProcess& process, int pid) {
  return {.driver_pid = pid,
          .compute = process.compute,
          .graphics = process.graphics,
          .memory = process.memory,
          .busy = process.busy,
          .evicted_time = process.evicted_time,
          .pid_is_local = true};
}

SeenLock as_told_to(const QueueGuest& guest, const SeenLock& lock, std::string run_id) {
  const bool of_its_job = lock.job_id && lock.job_id == guest.job_id;
  const bool stands_for_it = lock.until == Until::restore
                                 ? lock.uid == guest.uid
                                 : of_its_job && (lock.uid == guest.uid || lock.uid == 0);
  return {.gpu = lock.gpu,
          .until = lock.until == Until::job_ends && !stands_for_it ? Until::restore : lock.until,
          .abandoned = lock.abandoned,
          .uid = stands_for_it ? lock.uid : SeenLock::anonymous_uid,
          .user = stands_for_it ? lock.user : "",
          .run_id = std::move(run_id),
          .job_id = stands_for_it && of_its_job ? lock.job_id : std::nullopt,
          .since = lock.since,
          .expires = lock.expires,
          .requested = lock.requested,
          .settings = lock.settings,
          .changed_settings = lock.changed_settings};
}

SoFar vet_so_far(const SoFar& claimed, const QueueGuest& guest) {
  SoFar so_far{.verdict = claimed.verdict, .gpus = guest.own_among(claimed.gpus)};
  for (const std::string& rule : claimed.rules)
    if (from_name<RuleId>(rule) && std::ranges::count(so_far.rules, rule) == 0) so_far.rules.push_back(rule);
  return so_far;
}

}  // namespace

int PidDisguise::operator()(int pid) const {
  // Multiplying by an odd number permutes the numbers below a power of two, so no two PIDs meet.
  constexpr std::uint64_t pid_limit = 1U << 22U;
  const std::uint64_t mixed = static_cast<std::uint64_t>(pid) * (secret_ | 1U) + (secret_ >> 32U);
  return static_cast<int>(pid_limit + 1 + mixed % pid_limit);
}

GpuProcess as_insider(const GpuProcess& process, int local_pid) {
  GpuProcess told = readings_of(process, local_pid);
  told.mps_client = process.mps_client;
  told.partitions = process.partitions;
  return told;
}

GpuProcess as_anonymous(const GpuProcess& process, const PidDisguise& disguise) {
  GpuProcess told = readings_of(process, disguise(process.driver_pid));
  told.lookup = process.lookup;
  if (process.facts) told.facts = ProcessFacts{.id = {process.facts->id.start_ticks, told.driver_pid}};
  told.short_lived = process.short_lived;
  told.anonymous = true;
  return told;
}

std::vector<std::string> QueueGuest::own_among(const std::vector<std::string>& asked) const {
  std::vector<std::string> own;
  std::ranges::copy_if(gpus, std::back_inserter(own),
                       [&](const std::string& gpu) { return std::ranges::count(asked, gpu) > 0; });
  return own;
}

Ticket vet_ticket(const Ticket& claimed, const QueueGuest& guest) {
  constexpr std::size_t longest_name = 64;
  return {.run_id = claimed.run_id,
          .pid = guest.process.pid,
          .command = printable(claimed.command.substr(0, longest_name)),
          .brief = claimed.brief,
          .kind = claimed.kind,
          .root = guest.process,
          .place = claimed.place,
          .stage = claimed.stage,
          .gpus = guest.own_among(claimed.gpus),
          .held_since = claimed.held_since,
          .longest_hold = claimed.longest_hold,
          .longest_idle = claimed.longest_idle,
          .so_far = claimed.so_far ? std::optional{vet_so_far(*claimed.so_far, guest)} : std::nullopt};
}

QueueNews QueueScreen::news(const std::vector<SeenTicket>& tickets, const std::vector<SeenLock>& locks,
                            const std::vector<std::string>& known_runs) {
  auto earlier = std::exchange(aliases_, {});
  const auto id_for = [&](const std::string& run_id) {
    if (std::ranges::count(known_runs, run_id) > 0) return run_id;
    std::string& alias = aliases_.try_emplace(run_id, earlier[run_id]).first->second;
    if (alias.empty()) alias = fmt::format("outside-{}", ++aliases_made_);
    return alias;
  };
  QueueNews news{.is_answer = true};
  for (const SeenTicket& seen : tickets) {
    const Ticket& ticket = seen.ticket;
    auto gpus = guest_.own_among(ticket.gpus);
    if (gpus.empty() || (seen.asleep && !ticket.holds())) continue;
    news.tickets.push_back({.run_id = id_for(ticket.run_id),
                            .place = ticket.place,
                            .stage = ticket.stage,
                            .gpus = std::move(gpus),
                            .held_since = ticket.held_since});
  }
  for (const SeenLock& lock : locks) {
    if (std::ranges::count(guest_.gpus, lock.gpu) == 0) continue;
    news.locks.push_back(as_told_to(guest_, lock, id_for(lock.run_id)));
  }
  return news;
}

}  // namespace gputare
