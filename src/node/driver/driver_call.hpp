#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/time.hpp"

namespace gputare {

/// Where one thread says which driver call it is in, for another thread to name a call that hangs.
class CallSlot {
 public:
  struct Pending {
    std::string_view call;
    Seconds age;
  };

  /// From now on this thread's `DriverCall`s report here. The slot must outlive the thread.
  void attach_this_thread();

  [[nodiscard]] std::optional<Pending> pending() const;

  /// The call that this thread is in, or null. Safe in a signal handler.
  static const char* call_of_this_thread();

 private:
  friend class DriverCall;

  std::atomic<const char*> call_ = nullptr;
  std::atomic<Time> since_;
};

/// Records that nobody waits for this slot's thread any more.
void note_abandoned(const std::shared_ptr<CallSlot>& slot);
/// The calls that abandoned threads are still in.
std::vector<CallSlot::Pending> abandoned_calls();

/// Marks its scope as NVML's start, which a process goes through once and which may rightly take long.
class DriverStart {
 public:
  DriverStart();
  ~DriverStart();
  DriverStart(const DriverStart&) = delete;
  DriverStart& operator=(const DriverStart&) = delete;

  /// How long the start has taken so far, if it is under way.
  static std::optional<Seconds> pending();
  /// How long the start took, or zero until it has ended.
  static Seconds duration();
};

/// Marks its scope as being inside the driver. `name` must be a literal. Scopes do not nest.
class DriverCall {
 public:
  explicit DriverCall(const char* name);
  ~DriverCall();
  DriverCall(const DriverCall&) = delete;
  DriverCall& operator=(const DriverCall&) = delete;
};

}  // namespace gputare
