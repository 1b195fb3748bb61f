#pragma once

#include <string>

#include "sim/model/node.hpp"

namespace gputare::sim::amdgpu {

/// The firmware's binary table, in the version that the scenario or the model calls for.
std::string gpu_metrics(const Node& node, unsigned gpu);

}  // namespace gputare::sim::amdgpu
