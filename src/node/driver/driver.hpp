#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/os/files.hpp"
#include "node/driver/profiler.hpp"
#include "record/model/event.hpp"

namespace gputare {

/// How settings are written: by the driver's own interface, or by `sudo -n nvidia-smi`.
enum class Setter { driver, sudo };

struct ChangeFailure {
  Error error;
  /// Some part took effect, or may have.
  bool changed = false;
  /// For lack of privilege, so another route may work. `error.next_step` says how to get it.
  bool denied = false;
};

template <class T = void>
using ChangeResult = tl::expected<T, ChangeFailure>;

/// What to put back on a GPU.
struct Restoration {
  /// What was made. Nothing if that is not known, and then every setting that gputare can make is reset.
  std::optional<GpuSettings> made;
  /// Nothing if it is not known or not trusted, and then the baseline or else the default stands in.
  std::optional<SettingsUndo> undo;
  /// The site's settings. They also stand in for what no driver call can read: NVIDIA's locked clocks.
  GpuSettings baseline;
};

/// Of its memory, since the driver was loaded.
struct ErrorCounts {
  Reading<Count> corrected;
  Reading<Count> uncorrected;
};

/// One GPU. One thread at a time uses it, while other threads use its siblings. Any call may hang for
/// ever, so each one into the vendor's library or files is wrapped in a `DriverCall`.
class Device {
 public:
  virtual ~Device() = default;

  /// Opens the GPU; called once, first. All but `index` is filled in, as far as it can be.
  virtual GpuInfo describe() = 0;
  /// From now on its memory and processes are those of these MIG instances. `info` is brought up to date.
  virtual void narrow_to(std::span<const ComputeUnit> /*instances*/, GpuInfo& /*info*/) {}

  /// The readings and counters of every tick.
  virtual Sample sample() = 0;
  virtual Reading<Bytes> memory_used() = 0;
  /// The members of `GpuProcess` that a driver knows, each PID once. Costly.
  virtual Reading<std::vector<GpuProcess>> processes() = 0;
  /// Adds what only a container needs, if the driver knows it: `has_queue` and `managed_memory`.
  virtual void look_closer(ProcessesListed& /*listed*/) {}
  virtual std::vector<Setting> settings() = 0;
  virtual ErrorCounts error_counts() = 0;
  /// Costly: on AMD it queries the hardware.
  virtual GpuHealth health() = 0;
  /// What the driver has announced since the GPU was opened, each once, with `gpu` left empty. It never
  /// waits.
  virtual std::vector<Fault> take_faults() = 0;
  /// `fields` are DCGM's numbers, and `interval` is how often they will be read. The device outlives it.
  virtual OpenedProfiler open_profiler(const std::vector<int>& /*fields*/, Seconds /*interval*/) {
    return no_profiler(Missing::not_supported, "only NVIDIA's drivers offer these counters");
  }

  /// Changes nothing. Refuses a value out of range, with the range, and a setting that this GPU lacks.
  /// With `Setter::sudo` it proves that the change and its undo need no password. `outlives_us`: no process
  /// will hold the GPU open, so the plan includes persistence mode where the settings need that.
  virtual ChangeResult<SettingsPlan> plan_settings(const GpuSettings& wanted, bool outlives_us,
                                                   Setter setter) = 0;
  /// Where the driver cannot read a clock lock: looks for one that the plan would erase, and adds it to the
  /// plan's undo if the GPU shows it. It may take half a second.
  virtual void look_for_earlier_lock(SettingsPlan& /*plan*/, Setter /*setter*/) {}
  /// Reads back what can be read.
  virtual ChangeResult<> apply_settings(const SettingsPlan& plan, Setter setter) = 0;
  /// May be repeated, also by another process, and after an `apply_settings` that got only part of the way.
  /// A value that somebody else has set since is left alone.
  virtual ChangeResult<> restore_settings(const Restoration& restoration, Setter setter) = 0;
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
