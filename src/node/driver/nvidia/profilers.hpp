#pragma once

#include <string>
#include <vector>

#include "base/time.hpp"
#include "node/driver/driver.hpp"
#include "node/driver/nvidia/gpu.hpp"

namespace gputare::nvidia {

/// Whether the GPU has GPM, NVML's own profiling counters on Hopper and newer.
bool has_gpm(Gpu& gpu);

/// `fields` are DCGM's numbers. `gpu` must outlive the result.
OpenedProfiler open_gpm(const Gpu& gpu, std::vector<int> fields);

/// Opens the profiling counters of a GPU before Hopper, through DCGM where that is installed.
OpenedProfiler open_dcgm(const std::string& uuid, const std::vector<int>& fields, Seconds interval);

}  // namespace gputare::nvidia
