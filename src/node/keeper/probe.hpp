#pragma once

#include "base/os/files.hpp"
#include "base/result.hpp"
#include "base/time.hpp"
#include "record/model/gpu.hpp"

// Whether each route to the privilege is open, as far as that shows without a change to a GPU. Only a real
// lock proves it.

namespace gputare {

/// The daemon's log shows this as a client that asked nothing.
Result<> probe_daemon(const Path& socket, Seconds limit);
Result<> probe_own_privilege(const GpuInfo& gpu, const Path& sysfs);
/// It asks sudo what it would allow, and runs nothing under it.
Result<> probe_sudo(const GpuInfo& gpu);

}  // namespace gputare
