#pragma once

// What the children of the daemon do.

#include <string_view>
#include <vector>

#include "base/os/signals.hpp"
#include "node/keeper/daemon_checks.hpp"
#include "node/keeper/recovery.hpp"

namespace gputare {

/// Serves one admitted client, in a process of its own. It sends a greeting, and receives the client's
/// descriptors and one request. A run's lock, or a view, then lasts until the client sends anything more or
/// leaves, or until a signal comes.
void serve_client(UniqueFd socket, const DaemonClient& client, const Open& setup, const DaemonRules& rules,
                  const SignalQueue& signals);

/// Calls `undo_entries`, and logs a line for each entry.
Result<> undo_and_log(const KeptNode& node, const std::vector<JournalFile>& files, std::string_view occasion,
                      const PermissionCheck& permits = {}, const EndCause& notice = {});

/// Prints one line on standard error. The line is dropped if writing would block, since no restore may wait
/// for a log.
void log_line(std::string_view text);

}  // namespace gputare
