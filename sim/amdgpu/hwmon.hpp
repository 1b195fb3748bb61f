#pragma once

#include "sim/amdgpu/tree.hpp"

namespace gputare::sim::amdgpu {

void add_hwmon(const Branch& hwmon, const Node& node, unsigned gpu);

/// The first die of a card reports the power of both, and the second none.
bool reports_power(const Node& node, unsigned gpu);
double card_watts(const Node& node, unsigned gpu);
double card_joules(const Node& node, unsigned gpu);

/// Beside the hot spot, which is the model's one temperature.
unsigned edge_celsius(const Node& node, unsigned gpu);
unsigned memory_celsius(const Node& node, unsigned gpu);

}  // namespace gputare::sim::amdgpu
