#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "base/reading.hpp"
#include "base/result.hpp"
#include "record/model/event.hpp"

namespace gputare {

/// A watch of some of one GPU's profiling counters, which ends with this object.
class Profiler {
 public:
  virtual ~Profiler() = default;

  /// "gpm" or "dcgm".
  [[nodiscard]] virtual std::string_view source() const = 0;
  /// Returns each field's mean since the last read, as a ratio or in bytes a second. A field is `not_read` if
  /// the driver has nothing new yet.
  virtual std::vector<Reading<double>> read() = 0;
};

struct NoProfiler {
  Missing why = Missing::not_supported;
  Error cause;
};

using OpenedProfiler = tl::expected<std::unique_ptr<Profiler>, NoProfiler>;

inline tl::unexpected<NoProfiler> no_profiler(Missing why, std::string what, std::string next_step = {}) {
  return tl::make_unexpected(NoProfiler{why, {std::move(what), std::move(next_step)}});
}

/// Returns `garbled` for a value that no GPU can give, because drivers hand out NaN and report success.
inline Reading<double> counter_value(double value, bool is_ratio) {
  // Two counters that are latched a moment apart give a little over 100%.
  const double most = is_ratio ? 1.05 : 1e14;
  if (value >= 0 && value <= most) return value;
  return Missing::garbled;
}

/// How settings are written: by the driver's own interface, or by `sudo -n nvidia-smi`.
enum class Setter { driver, sudo };

struct ChangeFailure {
  Error error;
  /// Whether some part of the change took effect, or may have.
  bool changed = false;
  /// Whether it failed for lack of privilege, so another route may work. `error.next_step` says how to get
  /// it.
  bool denied = false;
};

template <class T = void>
using ChangeResult = tl::expected<T, ChangeFailure>;

/// What to put back on a GPU.
struct Restoration {
  /// The settings that were made. If they are not known, every setting that gputare can make is reset.
  std::optional<GpuSettings> made;
  /// The earlier values. If they are not known or not trusted, the baseline or else the default stands in.
  std::optional<SettingsUndo> undo;
  /// The baseline settings from the config file. They also stand in for what no driver call can read:
  /// NVIDIA's locked clocks.
  GpuSettings baseline;
};

/// The errors in a GPU's memory since the driver was loaded.
struct ErrorCounts {
  Reading<Count> corrected;
  Reading<Count> uncorrected;
};

/// One GPU. One thread at a time uses it, while other threads use its siblings. Any call may hang for
/// ever, so each one into the vendor's library or files is wrapped in a `DriverCall`.
class Device {
 public:
  virtual ~Device() = default;

  /// Opens the GPU, and fills in all that is known of it but `index`. Call this once, before anything else.
  virtual GpuInfo describe() = 0;
  /// Limits later readings of memory and processes to these MIG instances, and updates `info`.
  virtual void narrow_to(std::span<const ComputeUnit> /*instances*/, GpuInfo& /*info*/) {}

  /// The readings and counters of every tick.
  virtual Sample sample() = 0;
  virtual Reading<Bytes> memory_used() = 0;
  /// Lists each process once, with the members of `GpuProcess` that a driver knows. This call is costly.
  virtual Reading<std::vector<GpuProcess>> processes() = 0;
  /// Adds what only a container needs, if the driver knows it: `has_queue` and `managed_memory`.
  virtual void add_container_details(ProcessesListed& /*listed*/) {}
  virtual std::vector<Setting> settings() = 0;
  virtual ErrorCounts error_counts() = 0;
  /// This call is costly: on AMD it queries the hardware.
  virtual GpuHealth health() = 0;
  /// The faults that the driver has announced since the GPU was opened, each once, with `gpu` left empty. It
  /// never waits.
  virtual std::vector<Fault> take_faults() = 0;
  /// `fields` are DCGM's numbers, and `interval` is how often they will be read. The device must outlive the
  /// profiler.
  virtual OpenedProfiler open_profiler(const std::vector<int>& /*fields*/, Seconds /*interval*/) {
    return no_profiler(Missing::not_supported, "only NVIDIA's drivers offer these counters");
  }

  /// Plans a change without making it. It refuses a value out of range, with the range, and a setting that
  /// this GPU lacks. With `Setter::sudo` it proves that the change and its undo need no password.
  /// `outlives_us` means that no process will hold the GPU open, so the plan includes persistence mode where
  /// the settings need that.
  virtual ChangeResult<SettingsPlan> plan_settings(const GpuSettings& wanted, bool outlives_us,
                                                   Setter setter) = 0;
  /// On a driver that cannot report a clock lock, looks for an earlier lock that the plan would erase, and
  /// adds it to the plan's undo if the GPU shows it. It may take half a second.
  virtual void look_for_earlier_lock(SettingsPlan& /*plan*/, Setter /*setter*/) {}
  /// Makes the planned settings, and reads back those that can be read.
  virtual ChangeResult<> apply_settings(const SettingsPlan& plan, Setter setter) = 0;
  /// Puts the settings back. It may be repeated, also by another process, and after an `apply_settings` that
  /// got only part of the way. A value that somebody else has set since is left alone.
  virtual ChangeResult<> restore_settings(const Restoration& restoration, Setter setter) = 0;
};

struct Driver {
  DriverInfo info;
  /// The GPUs in PCI bus order, not yet opened. They share whatever keeps the driver loaded.
  std::vector<std::unique_ptr<Device>> devices;
};

struct HostPaths {
  Path sysfs = "/sys";
  Path procfs = "/proc";
};

namespace nvidia {
Driver open_driver(const HostPaths& paths);
/// Stops the DCGM engine that runs in this process, if one does. Killing such an engine has been known to
/// freeze a GPU.
void shut_down_dcgm();
}  // namespace nvidia

namespace amd {
Driver open_driver(const HostPaths& paths);
}

}  // namespace gputare
