#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "base/os/files.hpp"
#include "base/time.hpp"
#include "node/process/own_processes.hpp"
#include "record/model/event.hpp"

namespace gputare {

/// The highest DRM client id among the descriptors in a process's `fdinfo` folder.
std::optional<std::uint64_t> newest_drm_client(const Path& fdinfo);

/// It has a device file of that vendor's driver open.
bool holds_device(int pid, Vendor vendor);

/// Where a driver's PIDs are another namespace's, all that can be known is how many of them may be ours.
class DeviceHolders {
 public:
  DeviceHolders(OwnProcesses own, Vendor vendor) : own_(own), vendor_(vendor) {}

  /// The PIDs of CMD's processes that hold the vendor's device open.
  std::vector<int> look(Time now);
  /// Adds the last look's count to the list that was read just before it. Where the driver has been seen to
  /// go on listing a process after its exit, it also counts those that have just made way for another.
  void count(Time now, ProcessesListed& listed);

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
