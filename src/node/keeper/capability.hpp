#pragma once

#include <string>

namespace gputare {

/// Whether this process, "self" or a PID, has CAP_SYS_ADMIN in its own user namespace. False if /proc does
/// not tell.
bool has_admin_capability(const std::string& process);

}  // namespace gputare
