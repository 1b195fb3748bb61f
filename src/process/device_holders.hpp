#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>

#include "base/time.hpp"
#include "model/gpu.hpp"
#include "model/process.hpp"
#include "os/files.hpp"
#include "process/own_processes.hpp"

namespace gputare {

/// The highest DRM client id among the descriptors in a process's `fdinfo` folder.
std::optional<std::uint64_t> newest_drm_client(const Path& fdinfo);

/// It has a device file of that vendor's driver open.
bool holds_device(int pid, Vendor vendor);

/// Where a driver's PIDs are another namespace's, all that can be known is how many of them may be ours.
class DeviceHolders {
 public:
  DeviceHolders(OwnProcesses own, Vendor vendor) : own_(own), vendor_(vendor) {}

  /// How many of CMD's processes hold the vendor's device open. Where the driver has been seen to go on
  /// listing a process after its exit, one that has just made way for another counts too.
  int count(Time now, std::span<const GpuProcess> listed);

 private:
  struct Seen {
    Time first;
    Time last;
    /// The driver's PIDs that came when it did. One of them is its own.
    std::set<int> arrivals;
  };

  void note_teardown(Time now, std::span<const GpuProcess> listed);

  OwnProcesses own_;
  Vendor vendor_;
  std::map<ProcessId, Seen> seen_;
  std::set<int> listed_;
  bool teardown_is_slow_ = false;
};

}  // namespace gputare
