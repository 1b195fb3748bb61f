#include "node/driver/driver_call.hpp"

#include <mutex>

namespace gputare {
namespace {

thread_local CallSlot* this_threads_slot = nullptr;

std::mutex abandoned_mutex;
std::vector<std::weak_ptr<CallSlot>> abandoned_slots;

std::atomic<Time> start_began{Time::max()};
std::atomic<Seconds> start_took{0s};

}  // namespace

void CallSlot::attach_this_thread() { this_threads_slot = this; }

std::optional<CallSlot::Pending> CallSlot::pending() const {
  const char* const call = call_.load();
  if (call == nullptr) return std::nullopt;
  const Time since = since_.load();
  return Pending{call, BootClock::now() - since};
}

const char* CallSlot::call_of_this_thread() {
  return this_threads_slot == nullptr ? nullptr : this_threads_slot->call_.load();
}

void note_abandoned(const std::shared_ptr<CallSlot>& slot) {
  const std::lock_guard lock{abandoned_mutex};
  std::erase_if(abandoned_slots, [](const auto& earlier) { return earlier.expired(); });
  abandoned_slots.emplace_back(slot);
}

std::vector<CallSlot::Pending> abandoned_calls() {
  const std::lock_guard lock{abandoned_mutex};
  std::vector<CallSlot::Pending> calls;
  for (const auto& each : abandoned_slots) {
    const auto slot = each.lock();
    if (const auto pending = slot ? slot->pending() : std::nullopt) calls.push_back(*pending);
  }
  return calls;
}

DriverStart::DriverStart() { start_began = BootClock::now(); }

DriverStart::~DriverStart() { start_took = BootClock::now() - start_began.exchange(Time::max()); }

std::optional<Seconds> DriverStart::pending() {
  const Time began = start_began;
  return began == Time::max() ? std::nullopt : std::optional<Seconds>{BootClock::now() - began};
}

Seconds DriverStart::duration() { return start_took; }

DriverCall::DriverCall(const char* name) {
  if (this_threads_slot == nullptr) return;
  this_threads_slot->since_ = BootClock::now();
  this_threads_slot->call_ = name;
}

DriverCall::~DriverCall() {
  if (this_threads_slot != nullptr) this_threads_slot->call_ = nullptr;
}

}  // namespace gputare
