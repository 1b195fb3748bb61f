#pragma once

#include <optional>
#include <span>
#include <vector>

#include "node/driver/nvidia/gpu.hpp"

// A table of clocks is ascending and never empty.

namespace gputare::nvidia {

Reading<std::vector<Megahertz>> read_supported_memory_clocks(const Gpu& gpu);

/// The clocks that go with a supported memory clock: by default the highest.
Reading<std::vector<Megahertz>> read_supported_clocks(const Gpu& gpu,
                                                      std::optional<Megahertz> memory_clock = {});

Reading<Megahertz> widest_step(std::span<const Megahertz> clocks);

}  // namespace gputare::nvidia
