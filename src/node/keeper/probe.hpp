#pragma once

#include <string>

#include "base/os/files.hpp"
#include "base/result.hpp"
#include "base/time.hpp"
#include "record/model/gpu.hpp"

// Checks whether each route to the privilege is open, as far as that shows without a change to a GPU. Only a
// real lock proves that a route works.

namespace gputare {

Result<> probe_daemon(const Path& socket, Seconds limit);
Result<> probe_own_privilege(const GpuInfo& gpu, const Path& sysfs);
/// Asks sudo what it would allow, and runs nothing under sudo.
Result<> probe_sudo(const GpuInfo& gpu);

/// Whether this process, "self" or a PID, has CAP_SYS_ADMIN in its own user namespace. False if /proc does
/// not tell.
bool has_admin_capability(const std::string& process);

}  // namespace gputare
