#pragma once

#include "commands/monitor/options.hpp"

namespace gputare::monitor {

/// `gputare monitor`. It returns when it is told to end, or with --once after one page.
Result<> serve(const MonitorOptions& options);

}  // namespace gputare::monitor
