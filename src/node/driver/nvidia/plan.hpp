#pragma once

#include <optional>
#include <span>
#include <vector>

#include "node/driver/driver.hpp"
#include "node/driver/nvidia/gpu.hpp"

namespace gputare::nvidia {

// A table of clocks is ascending and never empty.

Reading<std::vector<Megahertz>> read_supported_memory_clocks(const Gpu& gpu);

/// The clocks that go with a supported memory clock: by default the highest.
Reading<std::vector<Megahertz>> read_supported_clocks(const Gpu& gpu,
                                                      std::optional<Megahertz> memory_clock = {});

Reading<Megahertz> widest_step(std::span<const Megahertz> clocks);

/// The supported clock and memory clock nearest to those of `wanted`. Its other settings are left out.
ChangeResult<GpuSettings> choose_clocks(Gpu& gpu, const GpuInfo& info, const GpuSettings& wanted);

ChangeResult<SettingsPlan> plan_changes(Gpu& gpu, const GpuInfo& info, const GpuSettings& wanted,
                                        bool outlives_us, Setter setter);

void plan_for_earlier_lock(Gpu& gpu, const GpuInfo& info, SettingsPlan& plan, Setter setter);

}  // namespace gputare::nvidia
