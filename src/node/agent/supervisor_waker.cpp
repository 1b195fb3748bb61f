#include "node/agent/supervisor_waker.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "node/lease/giving_way.hpp"
#include "node/lease/lease_files.hpp"
#include "node/lease/ticket_files.hpp"
#include "node/process/stopped.hpp"

namespace gputare {
namespace {

// After longer than this, its user may well have continued it too.
constexpr Seconds longest_waking = 1min;

bool hold_seems_over(const Open& setup) {
  const auto tickets = TicketReader{leases_folder(setup.state_dir), {}}.read();
  return std::ranges::any_of(tickets, [&](const SeenTicket& seen) {
    return seen.ticket.pid == setup.supervisor_pid &&
           why_hold_ends(setup.state_dir, seen.ticket, seen.untouched_for);
  });
}

}  // namespace

void SupervisorWaker::tick(const Open& setup, Time now) {
  if (setup.supervisor_pid != ::getppid()) return;
  if (woken_at_ && now - *woken_at_ > longest_waking) woken_at_.reset();
  if (is_stopped(setup.supervisor_pid)) {
    woken_at_ = hold_seems_over(setup) ? std::optional{now} : std::nullopt;
    if (woken_at_) ::kill(setup.supervisor_pid, SIGCONT);
  } else if (woken_at_ && !hold_seems_over(setup)) {
    woken_at_.reset();
    ::kill(setup.supervisor_pid, SIGSTOP);
  }
}

}  // namespace gputare
