#pragma once

#include "sim/scenario/keys.hpp"
#include "sim/scenario/scenario.hpp"

namespace gputare::sim {

/// Reads the keys that only NVIDIA nodes have, on top of what follows from the driver's version.
void read_nvidia_driver(Keys& keys, std::span<const std::string> calls, Scenario& scenario);

}  // namespace gputare::sim
