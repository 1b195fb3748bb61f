#pragma once

#include "base/os/files.hpp"
#include "record/model/hold.hpp"
#include "record/model/message.hpp"

// The daemon may have its limits from flags, so it shows them to every command, in SOCKET.limits.

namespace gputare {

void publish_limits(const Path& socket, const HoldLimits& limits);
void withdraw_limits(const Path& socket);

/// The daemon's where there is one, and otherwise the config file's. Of two longest times, the shorter holds.
HoldLimits limits_in_force(const Path& socket, const HoldLimits& configured);

/// Binds a standing lock by them. The error is a --for that is too long.
Result<> apply_limits(Lock& request, const HoldLimits& limits);

}  // namespace gputare
