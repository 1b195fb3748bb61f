#pragma once

#include <string>
#include <vector>

#include "base/time.hpp"
#include "node/driver/profiler.hpp"

namespace gputare::nvidia {

/// Opens the profiling counters of a GPU before Hopper, through DCGM where that is installed.
OpenedProfiler open_dcgm(const std::string& uuid, const std::vector<int>& fields, Seconds interval);

}  // namespace gputare::nvidia
