#include "node/agent/keeper_link.hpp"

#include <sys/wait.h>

#include "record/codec/codec.hpp"

namespace gputare {

void KeeperLink::forward(const Open& setup, const Request& request) {
  if (!keeper_) {
    if (std::holds_alternative<Release>(request.body))
      return outbox_.reply({request.id, Error{"the keeper has gone"}});
    auto started = start_helper("keeper");
    if (!started) return outbox_.reply({request.id, started.error()});
    keeper_ = std::move(*started);
    keeper_->link.send(encode(Request{.body = setup}));
  }
  if (std::holds_alternative<Release>(request.body)) holds_settings_ = false;
  if (const auto* const lock = std::get_if<Lock>(&request.body)) at_stake_ = *lock;
  setup_ = setup;
  unanswered_.insert(request.id);
  keeper_->link.send(encode(request));
}

pollfd KeeperLink::relay() {
  if (keeper_) {
    keeper_->link.flush();
    while (const auto line = keeper_->link.receive())
      if (auto message = decode_message(*line)) take(std::move(*message));
    if (keeper_->link.closed()) report_loss();
  }
  return keeper_ ? keeper_->link.interest() : pollfd{.fd = -1};
}

void KeeperLink::take(Message message) {
  if (auto* const event = std::get_if<Event>(&message)) outbox_.post(event->time, std::move(event->body));
  auto* const reply = std::get_if<Reply>(&message);
  if (reply == nullptr || unanswered_.erase(reply->id) == 0) return;

  const auto& locked = reply->locked;
  // A lock without a route has only repeated a standing lock.
  const bool stands = locked && (!locked->route || (at_stake_ && at_stake_->until != Until::run_ends));
  if (stands || reply->denied || reply->released) at_stake_.reset();
  holds_settings_ = holds_settings_ || (locked && !stands);
  outbox_.reply(std::move(*reply));
}

void KeeperLink::report_loss() {
  const auto status = reap(keeper_->pid, after(BootClock::now(), 200ms));
  const auto what =
      "the keeper, which holds the settings, " + (status ? describe_ending(*status) : "has gone");
  keeper_.reset();
  if (std::exchange(holds_settings_, false)) outbox_.post(BootClock::now(), Trouble{.message = what});
  for (const int id : std::exchange(unanswered_, {}))
    outbox_.reply(
        {id, Error{what, "if nobody killed it, the driver crashed it: look for GPU errors in dmesg"}});
}

void KeeperLink::hang_up() {
  if (keeper_) {
    keeper_->link.hang_up();
    // An idle keeper exits at once. A keeper that is slow to restore goes on after the agent has gone.
    const auto status =
        reap(keeper_->pid, after(BootClock::now(), at_stake_ ? setup_.driver_timeout : 100ms));
    if (!status || !WIFSIGNALED(*status)) return;
  }
  if (at_stake_) recover_by_new_keeper();
}

void KeeperLink::recover_by_new_keeper() {
  auto keeper = start_helper("keeper");
  if (!keeper) return;
  setup_.supervisor_pid = 0;  // The supervisor may be dead, and its PID reused.
  keeper->link.send(encode(Request{.body = setup_}));
  keeper->link.send(encode(Request{.body = Recover{at_stake_->gpus}}));
  keeper->link.hang_up();
  reap(keeper->pid, after(BootClock::now(), setup_.driver_timeout * 2));
}

}  // namespace gputare
