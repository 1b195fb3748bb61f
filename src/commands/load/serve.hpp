#pragma once

#include "base/os/link.hpp"

namespace gputare {

/// `gputare load --serve`: puts a crew behind a link, until that closes. Returns the exit code.
int serve_loads(Link link);

}  // namespace gputare
