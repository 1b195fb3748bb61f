#pragma once

#include "node/driver/driver.hpp"
#include "node/driver/nvidia/gpu.hpp"

namespace gputare::nvidia {

/// The supported clock and memory clock nearest to those of `wanted`. Its other settings are left out.
ChangeResult<GpuSettings> choose_clocks(Gpu& gpu, const GpuInfo& info, const GpuSettings& wanted);

ChangeResult<SettingsPlan> plan_changes(Gpu& gpu, const GpuInfo& info, const GpuSettings& wanted,
                                        bool outlives_us, Setter setter);

void plan_for_earlier_lock(Gpu& gpu, const GpuInfo& info, SettingsPlan& plan, Setter setter);

}  // namespace gputare::nvidia
