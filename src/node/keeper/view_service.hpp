#pragma once

#include <string>
#include <vector>

#include "base/os/unique_fd.hpp"
#include "node/keeper/daemon_checks.hpp"
#include "node/keeper/kept_node.hpp"

namespace gputare {

/// The daemon's side of a `OpenView`. Returns the client's end of a channel for each of `gpus`. A channel
/// opens with a `Reply`, and unless that is a refusal, answers each line with a `HostList`. Each is served by
/// a thread of its own, so that a hung GPU holds up no other. The threads last until the process ends.
Result<std::vector<UniqueFd>> open_view_channels(const KeptNode& node, const std::vector<std::string>& gpus,
                                                 const std::vector<std::string>& proven,
                                                 const DaemonClient& client, const DaemonRules& rules);

}  // namespace gputare
