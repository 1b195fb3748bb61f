#pragma once

#include <string_view>

#include "base/os/files.hpp"
#include "record/model/process.hpp"

// `stop` and `mark` find a supervisor through an abstract Unix socket, which is named for the process that
// the run belongs to. The socket needs no folder, and goes when the supervisor does. Each end deals only with
// its own user or root, and no function here blocks.

namespace gputare {

SystemResult<UniqueFd> listen_for_run(std::string_view service, ProcessId owner);

/// Returns an empty descriptor if nobody calls, or if the caller is another user.
UniqueFd accept_own_user(const UniqueFd& listener);

/// Returns an empty descriptor if that process has no run of this user's.
UniqueFd connect_to_run(std::string_view service, ProcessId owner);

}  // namespace gputare
