#pragma once

#include "base/os/signals.hpp"
#include "node/keeper/daemon/client.hpp"

namespace gputare {

/// Serves one admitted client, in a process of its own: a greeting; its descriptors; one `Lock` or `Recover`.
/// A run's lock is then held until the client says anything more or leaves, or until a signal comes.
void serve_client(UniqueFd socket, const Client& client, const Open& setup, const DaemonRules& rules,
                  const SignalQueue& signals);

/// `undo_entries`, with a line in the log for each.
Result<> undo_and_log(const KeptNode& node, const std::vector<JournalFile>& files, std::string_view occasion,
                      const Screen& screen = {}, const Occasion& notice = {});

}  // namespace gputare
