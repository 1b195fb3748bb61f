#pragma once

#include <map>
#include <optional>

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

  /// How many of CMD's processes hold the vendor's device open. One that
  /// has just made way for another counts too, since the driver lists both for a while.
  int count(Time now);

 private:
  struct Seen {
    Time first;
    Time last;
  };

  OwnProcesses own_;
  Vendor vendor_;
  std::map<ProcessId, Seen> seen_;
};

}  // namespace gputare
