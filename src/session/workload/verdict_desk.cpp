#include "session/workload/verdict_desk.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "base/os/link.hpp"
#include "base/text.hpp"
#include "judge/metrics/spec.hpp"
#include "node/process/procfs.hpp"
#include "output/run/summary.hpp"
#include "record/codec/codec.hpp"
#include "session/workload/run_socket.hpp"

// A caller sends one line, once it has written its marks:
//
// - An empty line asks about the phase that ended last, and two times in seconds ask about the stretch
//   between them. The answer is lines: the exit code, the JSON, and then the text. If there is nothing to
//   judge, it is an empty line.
// - The word "gate" is answered with a record's line for the gate.

namespace gputare {
namespace {

constexpr std::string_view verdict_service = "gputare-verdict";
constexpr std::string_view gate_question = "gate";
/// A slow driver is asked once a second at least, so by this time it hangs.
constexpr Seconds time_for_a_look = 3s;
constexpr Seconds time_for_an_answer = 30s;

std::optional<Span> stretch_in(std::string_view question) {
  const auto words = split(question, ' ');
  const auto first = parse_real(words.front());
  const auto last = parse_real(words.back());
  return first && last ? std::optional{Span{Seconds{*first}, Seconds{*last}}} : std::nullopt;
}

// Concluding uses the judge up, so a copy of the supervisor does it. The supervisor has one thread, and its
// copy needs no exec.
void answer_in_a_copy(Supervisor& supervisor, int caller, Judge& judge, Time asked,
                      std::optional<Span> stretch) {
  if (supervisor.fork_copy() != 0) return;
  const auto summary = judge.finish_early(asked, BootClock::now(), stretch);
  const std::string answer = summary ? fmt::format("{}\n{}\n{}", summary->exit_code,
                                                   early_verdict_json(*summary), early_verdict_text(*summary))
                                     : "\n";
  std::ignore = write_all(caller, answer);
  ::_exit(0);
}

Result<std::vector<std::string>> ask_the_desk(Link desk, std::string_view question) {
  desk.send(question);
  std::vector<std::string> lines;
  for (const Time deadline = after(BootClock::now(), time_for_an_answer); !desk.closed();) {
    if (BootClock::now() >= deadline)
      return fail("the run's gputare does not answer", "it may be stopped; see gputare status");
    std::array wanted{desk.interest()};
    wait_for_any(wanted, deadline);
    while (auto line = desk.receive()) lines.push_back(std::move(*line));
  }
  return lines;
}

}  // namespace

VerdictDesk::VerdictDesk(Supervisor& supervisor, ProcessId owner, CheckGate check_gate)
    : supervisor_(supervisor), check_gate_(std::move(check_gate)) {
  if (auto socket = listen_for_run(verdict_service, owner)) socket_ = std::move(*socket);
}

std::vector<pollfd> VerdictDesk::interests() const {
  std::vector<pollfd> wanted{{.fd = socket_.get(), .events = POLLIN}};
  for (const Caller& caller : callers_)
    if (!caller.question) wanted.push_back(caller.link.interest());
  return wanted;
}

Time VerdictDesk::deadline() const {
  Time first = Time::max();
  for (const Caller& caller : callers_) first = std::min(first, caller.deadline);
  return first;
}

void VerdictDesk::listen() {
  for (Caller& caller : callers_)
    if (!caller.question) caller.question = caller.link.receive();
  std::erase_if(callers_, [](const Caller& caller) { return !caller.question && caller.link.closed(); });
}

bool VerdictDesk::take_question(Caller& caller) const {
  const Time now = BootClock::now();
  caller.deadline = after(now, time_for_a_look);
  if (caller.question->empty()) {
    caller.asked = marked_at_;
    return false;
  }
  caller.stretch = stretch_in(*caller.question);
  caller.asked = caller.stretch ? std::min(now, after(Time{}, caller.stretch->last)) : now;
  return true;
}

void VerdictDesk::answer(Caller& caller, Judge& judge) const {
  if (caller.question == gate_question) {
    caller.link.send(encode(Event{BootClock::now(), {}, check_gate_()}));
  } else {
    answer_in_a_copy(supervisor_, caller.link.interest().fd, judge, *caller.asked, caller.stretch);
  }
}

bool VerdictDesk::serve(Judge& judge, bool has_new_marks) {
  const Time now = BootClock::now();
  if (has_new_marks) marked_at_ = now;
  while (UniqueFd socket = accept_own_user(socket_)) callers_.push_back({Link{std::move(socket)}});
  bool needs_a_look = false;
  for (auto caller = callers_.begin(); caller != callers_.end();) {
    const bool has_own_need = caller->question && !caller->asked && take_question(*caller);
    if (caller->asked && (judge.has_looked_since(*caller->asked) || now >= caller->deadline)) {
      answer(*caller, judge);
      caller = callers_.erase(caller);
    } else {
      needs_a_look = needs_a_look || has_own_need;
      ++caller;
    }
  }
  return needs_a_look;
}

std::optional<Link> call_verdict_desk() {
  for (const ProcessId& owner : own_lineage())
    if (UniqueFd socket = connect_to_run(verdict_service, owner)) return Link{std::move(socket)};
  return std::nullopt;
}

Result<PhaseAnswer> ask_for_verdict(Link desk, std::optional<Span> stretch) {
  const auto lines = ask_the_desk(
      std::move(desk),
      stretch ? fmt::format("{:.6f} {:.6f}", stretch->first.count(), stretch->last.count()) : "");
  if (!lines) return fail(lines.error());
  if (lines->size() == 1 && stretch)
    return fail("the time that is to be judged lies outside the run",
                "give --between two Unix times in seconds, by the clock of the host where gputare runs");
  if (lines->size() == 1)
    return fail("there is no phase to judge, since none has ended",
                "start one first, with gputare mark NAME");
  const auto code = lines->size() > 2 ? parse_integer<int>(lines->front()) : std::nullopt;
  if (!code) return fail("the run ended before it had judged the phase", "see the run's summary");
  return PhaseAnswer{*code, join(std::span{*lines}.subspan(2), "\n") + '\n', (*lines)[1] + '\n'};
}

Result<GateEnded> ask_for_gate(Link desk) {
  const auto lines = ask_the_desk(std::move(desk), gate_question);
  if (!lines) return fail(lines.error());
  const auto event = decode_event(lines->empty() ? "" : lines->front()).value_or(std::nullopt);
  if (const auto* const gate = event ? std::get_if<GateEnded>(&event->body) : nullptr) return *gate;
  return fail("the run has ended", "see its summary");
}

}  // namespace gputare
