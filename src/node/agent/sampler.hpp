#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "base/os/doorbell.hpp"
#include "node/agent/gpu_reader.hpp"
#include "node/driver/driver_call.hpp"

namespace gputare {

/// One GPU's thread, so that a hung call silences that GPU alone. A stuck thread cannot be joined, so a
/// sampler lasts until the process ends.
class Sampler {
 public:
  struct Orders {
    Cadence cadence;
    /// Called on the sampler's thread once the first, full look has been posted.
    std::function<void()> on_first_look;
  };

  explicit Sampler(GpuReader reader) : reader_(std::move(reader)) {}

  void watch(Orders orders);
  /// `on_done` is called on the sampler's thread.
  void profile(Profile wanted, std::function<void()> on_done);
  /// Requests that pile up behind a slow call share one reading. `on_done` may be empty, and then a GPU that
  /// hangs for ever costs no memory.
  void examine(std::function<void()> on_done);
  void pause();
  [[nodiscard]] std::optional<CallSlot::Pending> pending_call() const { return slot_.pending(); }

 private:
  void wake();
  /// Returns with the mutex held, once there is something to do.
  std::unique_lock<std::mutex> await_work();
  [[noreturn]] void serve();

  GpuReader reader_;
  CallSlot slot_;
  bool has_thread_ = false;

  Doorbell changed_;
  std::mutex mutex_;
  std::optional<Orders> new_orders_;
  std::optional<std::pair<Profile, std::function<void()>>> new_profile_;
  /// Set while an examination is due: whom to tell afterwards.
  std::optional<std::vector<std::function<void()>>> examiners_;
  bool watching_ = false;
};

}  // namespace gputare
