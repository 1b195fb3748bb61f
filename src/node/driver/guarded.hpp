#pragma once

#include <future>
#include <memory>
#include <string_view>
#include <thread>

#include "node/driver/driver_call.hpp"
#include "record/model/message.hpp"

namespace gputare {

/// Runs driver work on a thread of its own, which is abandoned if a call hangs. So the work must own, or
/// share, all that it touches.
template <class T>
class Guarded {
 public:
  template <class Work>
  explicit Guarded(Work work) : slot_(std::make_shared<CallSlot>()) {
    std::promise<T> promise;
    result_ = promise.get_future();
    std::thread{[slot = slot_, work = std::move(work), promise = std::move(promise)]() mutable {
      slot->attach_this_thread();
      promise.set_value(work());
    }}.detach();
  }

  /// Returns the work's result, or an error that names a call that took longer than `limit`. NVML's start has
  /// a limit of its own.
  Result<T> wait(Seconds limit, Seconds start_limit = 0s) {
    constexpr int slow_calls_allowed = 6;
    while (result_.wait_for(20ms) != std::future_status::ready) {
      const auto pending = slot_->pending();
      const bool starting = pending && pending->call == driver_start_call;
      if (starting) started_ = BootClock::now();
      const Seconds spent = BootClock::now() - started_;
      if (pending && pending->age >= (starting ? start_limit : limit))
        return abandon(pending->call, pending->age);
      if (spent >= limit * slow_calls_allowed) return abandon("a series of calls", spent);
    }
    return result_.get();
  }

 private:
  Result<T> abandon(std::string_view call, Seconds age) {
    note_abandoned(slot_);
    return fail(hung_call_error(call, age));
  }

  std::shared_ptr<CallSlot> slot_;
  std::future<T> result_;
  Time started_ = BootClock::now();
};

template <class Work>
Guarded(Work) -> Guarded<std::invoke_result_t<Work>>;

/// If a driver call crashes this process, the call's name is written to `link` first.
void report_driver_crashes_to(int link);

}  // namespace gputare
