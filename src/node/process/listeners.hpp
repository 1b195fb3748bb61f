#pragma once

#include <vector>

#include "base/os/files.hpp"
#include "base/result.hpp"

namespace gputare {

/// The PIDs of the processes that listen on a TCP port, at any address. It reads /proc and connects to
/// nothing. It is an error if there is none, or if they are another user's.
Result<std::vector<int>> find_listeners(const Path& procfs, int port);

}  // namespace gputare
