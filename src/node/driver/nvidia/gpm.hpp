#pragma once

#include <vector>

#include "node/driver/nvidia/gpu.hpp"
#include "node/driver/profiler.hpp"

namespace gputare::nvidia {

/// Whether the GPU has GPM, NVML's own profiling counters on Hopper and newer.
bool has_gpm(Gpu& gpu);

/// `fields` are DCGM's numbers. `gpu` must outlive the result.
OpenedProfiler open_gpm(const Gpu& gpu, std::vector<int> fields);

}  // namespace gputare::nvidia
