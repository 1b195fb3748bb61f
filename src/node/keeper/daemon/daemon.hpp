#pragma once

#include "base/result.hpp"
#include "record/model/daemon_rules.hpp"
#include "record/model/message.hpp"

namespace gputare {

/// `gputare daemon`. It returns only if it cannot start. Once it is told to end, it restores every lock that
/// it has made, and exits 0, or 93 if one is left.
Error serve_as_daemon(const Open& setup, const DaemonRules& rules);

}  // namespace gputare
