#pragma once

#include "base/result.hpp"
#include "record/model/daemon_rules.hpp"
#include "record/model/message.hpp"

namespace gputare {

/// Runs `gputare daemon`, and returns only if the daemon cannot start. When told to end, the daemon restores
/// every lock that it has made, and exits 0, or 93 if a lock is left.
Error serve_as_daemon(const Open& setup, const DaemonRules& rules);

}  // namespace gputare
