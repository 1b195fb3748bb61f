// The files that set clocks and power. The driver folds every kind of refusal into EINVAL.
#pragma once

#include "sim/amdgpu/tree.hpp"

namespace gputare::sim::amdgpu {

void add_settings(const Branch& device, const Spec& spec, const Driver& driver);

int write_power_cap(Node& node, unsigned gpu, std::string_view text);

}  // namespace gputare::sim::amdgpu
