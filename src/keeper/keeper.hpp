#pragma once

#include "os/link.hpp"

namespace gputare {

/// `gputare keeper`: changes settings on request, and restores them when asked, when the link closes,
/// when the lead dies, or when it is told to end.
[[noreturn]] void serve_as_keeper(Link link);

}  // namespace gputare
