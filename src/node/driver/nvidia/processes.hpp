#pragma once

#include <span>
#include <vector>

#include "node/driver/nvidia/driver_version.hpp"
#include "node/driver/nvidia/gpu.hpp"
#include "record/model/process.hpp"

namespace gputare::nvidia {

/// The compute, graphics and MPS lists of one GPU, or of its MIG instances, merged and sorted by PID.
Reading<std::vector<GpuProcess>> read_processes(std::span<Gpu> handles, const Quirks& quirks);

/// Fills in `busy` of the graphics processes. Without any, it asks the driver nothing.
void read_graphics_load(Gpu& gpu, std::span<GpuProcess> processes);

}  // namespace gputare::nvidia
