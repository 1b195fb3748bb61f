#include "session/workload/verdict_desk.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "base/os/link.hpp"
#include "base/text.hpp"
#include "node/process/procfs.hpp"
#include "output/run/summary.hpp"
#include "session/workload/run_socket.hpp"

// A caller sends an empty line once it has written its mark. The answer is lines: the exit code, the JSON,
// and then the text. A run in which no phase has ended sends only an empty line.

namespace gputare {
namespace {

constexpr std::string_view verdict_service = "gputare-verdict";
/// A slow driver is asked once a second at least, so by this time it hangs.
constexpr Seconds time_for_a_look = 3s;
constexpr Seconds time_for_an_answer = 30s;

// Concluding uses the judge up, so a copy of the supervisor does it. The supervisor has one thread, and its
// copy needs no exec.
void answer_in_a_copy(int caller, Judge& judge, Time asked) {
  if (::fork() != 0) return;
  const auto summary = judge.finish_early(asked, BootClock::now());
  const std::string answer = summary ? fmt::format("{}\n{}\n{}", summary->exit_code,
                                                   early_verdict_json(*summary), early_verdict_text(*summary))
                                     : "\n";
  std::ignore = write_all(caller, answer);
  ::_exit(0);
}

}  // namespace

VerdictDesk::VerdictDesk(ProcessId owner) {
  if (auto socket = listen_for_run(verdict_service, owner)) socket_ = std::move(*socket);
}

std::vector<pollfd> VerdictDesk::interests() const {
  std::vector<pollfd> wanted{{.fd = socket_.get(), .events = POLLIN}};
  for (const Caller& caller : callers_)
    if (!caller.has_marked) wanted.push_back(caller.link.interest());
  return wanted;
}

Time VerdictDesk::deadline() const {
  Time first = Time::max();
  for (const Caller& caller : callers_)
    if (caller.asked) first = std::min(first, after(*caller.asked, time_for_a_look));
  return first;
}

void VerdictDesk::listen() {
  for (Caller& caller : callers_) caller.has_marked = caller.has_marked || caller.link.receive();
  std::erase_if(callers_, [](const Caller& caller) { return !caller.has_marked && caller.link.closed(); });
}

void VerdictDesk::serve(Judge& judge, bool has_new_marks) {
  const Time now = BootClock::now();
  if (has_new_marks) marked_at_ = now;
  while (UniqueFd socket = accept_own_user(socket_)) callers_.push_back({Link{std::move(socket)}});
  for (Caller& caller : callers_)
    if (caller.has_marked && !caller.asked) caller.asked = marked_at_;
  std::erase_if(callers_, [&](const Caller& caller) {
    if (!caller.asked ||
        (!judge.has_looked_since(*caller.asked) && now < after(*caller.asked, time_for_a_look)))
      return false;
    answer_in_a_copy(caller.link.interest().fd, judge, *caller.asked);
    return true;
  });
}

Result<Link> call_verdict_desk() {
  for (const ProcessId& owner : own_lineage())
    if (UniqueFd socket = connect_to_run(verdict_service, owner)) return Link{std::move(socket)};
  return fail("the phase has ended, but its verdict cannot be asked for from here",
              "--judge needs the host and the namespaces in which gputare was started; else see the phase in "
              "the run's summary");
}

Result<PhaseAnswer> ask_for_verdict(Link desk) {
  desk.send("");
  std::vector<std::string> lines;
  for (const Time deadline = after(BootClock::now(), time_for_an_answer); !desk.closed();) {
    if (BootClock::now() >= deadline)
      return fail("the run's gputare does not answer", "it may be stopped; see gputare status");
    std::array wanted{desk.interest()};
    wait_for_any(wanted, deadline);
    while (auto line = desk.receive()) lines.push_back(std::move(*line));
  }
  if (lines.size() == 1)
    return fail("there is no phase to judge, since none has ended",
                "start one first, with gputare mark NAME");
  const auto code = lines.size() > 2 ? parse_integer<int>(lines.front()) : std::nullopt;
  if (!code) return fail("the run ended before it had judged the phase", "see the run's summary");
  return PhaseAnswer{*code, join(std::span{lines}.subspan(2), "\n") + '\n', lines[1] + '\n'};
}

}  // namespace gputare
