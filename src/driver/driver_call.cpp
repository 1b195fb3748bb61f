#include "driver/driver_call.hpp"

namespace gputare {
namespace {

thread_local CallSlot* this_threads_slot = nullptr;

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

DriverCall::DriverCall(const char* name) {
  if (this_threads_slot == nullptr) return;
  this_threads_slot->since_ = BootClock::now();
  this_threads_slot->call_ = name;
}

DriverCall::~DriverCall() {
  if (this_threads_slot != nullptr) this_threads_slot->call_ = nullptr;
}

}  // namespace gputare
