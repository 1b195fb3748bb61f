#pragma once

#include "base/os/files.hpp"
#include "record/model/hold.hpp"
#include "record/model/message.hpp"

// The site's limits on holds. The daemon may have its limits from flags, so it publishes them for every
// command in SOCKET.limits.

namespace gputare {

void publish_limits(const Path& socket, const HoldLimits& limits);
void withdraw_limits(const Path& socket);

/// Returns the daemon's limits where there is a daemon, and otherwise the config file's. If both limit a
/// hold's length, the shorter limit holds.
HoldLimits limits_in_force(const Path& socket, const HoldLimits& configured);

/// Applies the limits to a standing lock. It fails if --for is too long.
Result<> apply_limits(Lock& request, const HoldLimits& limits);

}  // namespace gputare
