#pragma once

#include "sim/amdgpu/tree.hpp"

namespace gputare::sim::amdgpu {

/// The memory levels and, with overdrive, `pp_od_clk_voltage`. Both differ from an Instinct's.
void add_radeon_settings(const Branch& device, const Driver& driver);

}  // namespace gputare::sim::amdgpu
