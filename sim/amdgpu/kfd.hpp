#pragma once

#include "sim/amdgpu/tree.hpp"

namespace gputare::sim::amdgpu {

/// class/kfd/kfd: the compute driver's topology and its processes.
void add_kfd(Tree& tree, const Node& node);

}  // namespace gputare::sim::amdgpu
