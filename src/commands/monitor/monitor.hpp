#pragma once

#include "session/config/options.hpp"

namespace gputare::monitor {

/// `gputare monitor`. It returns when it is told to end, or with --once after one page.
Result<> serve(const Options& options);

}  // namespace gputare::monitor
