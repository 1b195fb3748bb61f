#include "commands/load/serve.hpp"

#include "commands/load/worker_pool.hpp"
#include "record/codec/codec.hpp"
#include "record/model/outcome.hpp"

namespace gputare {

int serve_loads(Link link) {
  constexpr Seconds heartbeat_interval = 500ms;
  WorkerPool pool{WorkerPool::Peers::wanted, [&](const Event& event) { link.send(encode(event)); },
                  [&](const Reply& reply) { link.send(encode(Message{reply})); }};
  Time next_beat = after(BootClock::now(), heartbeat_interval);
  while (!link.closed()) {
    auto wanted = pool.interests();
    wanted.push_back(link.interest());
    wait_for_any(wanted, next_beat);
    link.flush();
    while (const auto line = link.receive()) {
      auto request = decode_request(*line);
      if (request) {
        pool.submit(std::move(*request));
      } else {
        link.send(encode(Message{Reply{.error = failed_to("read a request", request.error()).value()}}));
      }
    }
    if (!link.closed()) pool.on_tick();
    if (BootClock::now() < next_beat) continue;
    if (link.backlog() == 0) link.send(encode(Message{Heartbeat{}}));
    next_beat = after(BootClock::now(), heartbeat_interval);
  }
  return exit_code::ok;
}

}  // namespace gputare
