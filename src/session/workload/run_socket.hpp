#pragma once

#include <string_view>

#include "base/os/files.hpp"
#include "record/model/process.hpp"

// How `stop` and `mark` find a supervisor: an abstract Unix socket, named for the process that the run
// belongs to. It needs no folder, and goes when the supervisor does. Each end deals only with its own user or
// root. None blocks.

namespace gputare {

SystemResult<UniqueFd> listen_for_run(std::string_view service, ProcessId owner);

/// Empty if nobody calls, or another user does.
UniqueFd accept_own_user(const UniqueFd& listener);

/// Empty if that process has no run of ours.
UniqueFd connect_to_run(std::string_view service, ProcessId owner);

}  // namespace gputare
