#pragma once

#include "base/os/link.hpp"

namespace gputare {

/// `gputare load --serve` hands a link's requests to a `WorkerPool`, until the link closes. Returns the exit
/// code.
int serve_loads(Link link);

}  // namespace gputare
