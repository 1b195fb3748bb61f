#include "session/client/peer.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <csignal>

#include "base/overloaded.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

constexpr Seconds time_to_exit = 500ms;
// A peer that writes faster than the supervisor can read must not keep the supervisor from its signals.
constexpr Seconds longest_drain = 1s;

}  // namespace

Result<Peer> Peer::start(const char* role) {
  return start_helper(role).map([&](HelperProcess&& process) { return Peer{role, std::move(process)}; });
}

int Peer::send(Request::Body body) {
  process_.link.send(encode(Request{++last_id_, std::move(body)}));
  return last_id_;
}

bool Peer::drain(const EventSink& sink) {
  process_.link.flush();
  bool heard = false;
  for (const Time deadline = after(BootClock::now(), longest_drain); BootClock::now() < deadline;
       heard = true) {
    const auto line = process_.link.receive();
    if (!line) break;
    auto message = decode_message(*line);
    if (!message) continue;  // A crash cuts a line short.
    std::visit(
        Overloaded{[&](Event& event) { sink(event); }, [&](Reply& reply) { replies_[reply.id] = reply; },
                   [&](Heartbeat& heartbeat) { slow_calls_ = std::move(heartbeat.slow_calls); },
                   [&](Crashed& crashed) { crashed_call_ = std::move(crashed.call); }},
        *message);
  }
  return heard;
}

std::optional<Reply> Peer::take_reply(int id) {
  auto reply = replies_.extract(id);
  return reply ? std::optional{std::move(reply.mapped())} : std::nullopt;
}

Error Peer::explain_loss() {
  if (!wait_status_) wait_status_ = reap(pid(), after(BootClock::now(), time_to_exit));
  const auto ending =
      fmt::format("gputare's {} {}", role_, wait_status_ ? describe_ending(*wait_status_) : "has gone");
  if (crashed_call_) {
    return {fmt::format("the driver crashed in {}: {}", *crashed_call_, ending),
            "look for GPU errors in dmesg, and check that the driver's library matches its kernel module"};
  }
  if (rlimit limit{}; ::getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    return {fmt::format("{}, perhaps for lack of memory: ulimit -v is {} MiB", ending, limit.rlim_cur >> 20U),
            "raise that limit; each GPU takes a thread, and the driver's library needs room too"};
  }
  return {ending, "if nobody killed it, look in dmesg for GPU errors or a lack of memory"};
}

bool Peer::end_within(Seconds patience) {
  process_.link.hang_up();
  if (!wait_status_) wait_status_ = reap(pid(), after(BootClock::now(), patience));
  if (!wait_status_) ::kill(pid(), SIGKILL);
  return wait_status_.has_value();
}

void Peer::dismiss(Seconds grace) { end_within(time_to_exit + grace); }

}  // namespace gputare
