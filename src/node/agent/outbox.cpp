#include "node/agent/outbox.hpp"

#include <fmt/format.h>

#include "record/codec/codec.hpp"

namespace gputare {
namespace {

constexpr std::size_t room_for_samples = std::size_t{1} << 20U;
constexpr std::size_t room_for_events = std::size_t{8} << 20U;

}  // namespace

void Outbox::add_line(std::string_view line) {
  if (!batch_.empty()) batch_ += '\n';
  batch_ += line;
}

void Outbox::send(Time time, Event::Body body) { add_line(encode(Event{time, node_, std::move(body)})); }

void Outbox::pack_held() {
  for (auto& [time, body] : held_) packer_.take(time, std::move(body));
  held_.clear();
}

void Outbox::release_held() {
  pack_held();
  if (!batch_.empty()) link_.send(batch_);
  batch_.clear();
}

void Outbox::start_watch(Time now, const Watch& watch) {
  const std::lock_guard lock{mutex_};
  release_held();
  holds_samples_ = !watch.live && !watch.awaits_departures;
  lists_.clear();
  packer_.restart(now, watch);
  send(now, WatchStarted{watch.interval, watch.list_interval});
  release_held();
}

bool Outbox::post(Time time, Event::Body body) {
  const bool routine = std::holds_alternative<Sampled>(body) || std::holds_alternative<HostSampled>(body);

  const std::lock_guard lock{mutex_};
  if (link_.backlog() > (routine ? room_for_samples : room_for_events)) {
    ++dropped_;
    return false;
  }
  if (dropped_ > 0 && routine) {
    const auto message =
        fmt::format("{} readings were dropped while gputare was stopped or could not keep up",
                    std::exchange(dropped_, 0));
    send(time, Trouble{.message = message});
  }
  if (const auto* const listed = std::get_if<ProcessesListed>(&body)) lists_[listed->gpu] = *listed;
  held_.emplace_back(time, std::move(body));
  if (!routine || !holds_samples_) release_held();
  return true;
}

void Outbox::send_all_of(const std::string& gpu) {
  const std::lock_guard lock{mutex_};
  pack_held();
  packer_.send_window(gpu);
  release_held();
}

void Outbox::reply(Reply reply) {
  const std::lock_guard lock{mutex_};
  release_held();
  link_.send(encode(Message{std::move(reply)}));
}

void Outbox::beat(Heartbeat heartbeat) {
  const std::lock_guard lock{mutex_};
  if (link_.backlog() == 0) add_line(encode(Message{std::move(heartbeat)}));
  pack_held();
  packer_.send_due(BootClock::now());
  release_held();
}

std::map<std::string, ProcessesListed> Outbox::take_lists() {
  const std::lock_guard lock{mutex_};
  return std::exchange(lists_, {});
}

std::optional<std::string> Outbox::receive() {
  const std::lock_guard lock{mutex_};
  return link_.receive();
}

bool Outbox::closed() {
  const std::lock_guard lock{mutex_};
  return link_.closed();
}

pollfd Outbox::flush() {
  const std::lock_guard lock{mutex_};
  link_.flush();
  return link_.interest();
}

}  // namespace gputare
