#pragma once

#include <span>
#include <vector>

#include "driver/driver.hpp"
#include "driver/nvidia/gpu.hpp"

namespace gputare::nvidia {

/// The clocks that the GPU supports at its highest memory clock, ascending and never none.
Reading<std::vector<Megahertz>> read_supported_clocks(Gpu& gpu);

Reading<Megahertz> widest_step(std::span<const Megahertz> clocks);

Result<SettingsPlan> plan_lock(Gpu& gpu, const GpuInfo& info, Megahertz wanted);
ChangeResult<> lock(const Gpu& gpu, Megahertz clock);
/// Back to the driver's default: NVML cannot say whether there was an earlier lock.
Result<> unlock(const Gpu& gpu, const GpuInfo& info);

}  // namespace gputare::nvidia
