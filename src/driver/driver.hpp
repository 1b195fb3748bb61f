#pragma once

#include <memory>
#include <vector>

#include "model/event.hpp"
#include "os/files.hpp"

namespace gputare {

/// One GPU. One thread at a time uses it, while other threads use its siblings. Any call may hang for
/// ever, so each one into the vendor's library or files is wrapped in a `DriverCall`.
class Device {
 public:
  virtual ~Device() = default;

  /// Opens the GPU; called once, first. All but `index` is filled in, as far as it can be.
  virtual GpuInfo describe() = 0;

  /// The readings and counters of every tick.
  virtual Sample sample() = 0;
  virtual Reading<Bytes> memory_used() = 0;
  /// The members of `GpuProcess` that a driver knows, each PID once. Costly.
  virtual Reading<std::vector<GpuProcess>> processes() = 0;
  virtual std::vector<Setting> settings() = 0;
  virtual Reading<Count> uncorrected_errors() = 0;
  /// What the driver has announced since the GPU was opened, each once, with `gpu` left empty. It never
  /// waits.
  virtual std::vector<Fault> take_faults() = 0;

  /// Changes nothing. Refuses a clock out of range, with the range, and a GPU that cannot be locked.
  virtual Result<ClockPlan> plan_clock_lock(Megahertz clock) = 0;
  /// A failure says in `changed` whether any part took effect.
  struct LockFailure {
    Error error;
    bool changed = false;
  };
  virtual tl::expected<void, LockFailure> lock_clock(const ClockPlan& plan) = 0;
  /// May be repeated, also by another process than the one that locked.
  virtual Result<> restore_clock(const ClockUndo& undo) = 0;
};

struct Driver {
  DriverInfo info;
  /// In PCI bus order, unopened. They share whatever keeps the driver loaded.
  std::vector<std::unique_ptr<Device>> devices;
};

struct HostPaths {
  Path sysfs = "/sys";
  Path procfs = "/proc";
};

namespace nvidia {
Driver open_driver(const HostPaths& paths);
}
namespace amd {
Driver open_driver(const HostPaths& paths);
}

}  // namespace gputare
