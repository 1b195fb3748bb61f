#pragma once

#include "base/os/link.hpp"

namespace gputare {

/// Runs `gputare agent`, which reads this node's GPUs for a supervisor until the link closes.
[[noreturn]] void serve_as_agent(Link link);

}  // namespace gputare
