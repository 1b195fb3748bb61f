#pragma once

#include "sim/amdgpu/tree.hpp"

namespace gputare::sim::amdgpu {

/// class/drm and the devices that it links to: the GPUs, their partitions' cards, and the BMC's.
void add_cards(Tree& tree, const Node& node);

unsigned render_minor(const Node& node, unsigned gpu);

/// Of either vendor.
void add_unclaimed_gpus(Tree& tree, const Node& node);

}  // namespace gputare::sim::amdgpu
