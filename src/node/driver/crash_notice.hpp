#pragma once

namespace gputare {

/// If a driver call crashes this process, the call's name is written to `link` first.
void report_driver_crashes_to(int link);

}  // namespace gputare
