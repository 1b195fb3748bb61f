// What a GPU says of its own state, apart from how either vendor shows it.
#pragma once

#include <string>

#include "sim/model/node.hpp"

namespace gputare::sim {

/// `kind` is `remap` or `retired_pages`.
Repairs repairs(const Node& node, unsigned gpu, EventKind kind);
/// With no 0 left in it, but for the replays.
PcieLink pcie_link(const Node& node, unsigned gpu);
std::string vbios_version(const Node& node, unsigned gpu);

}  // namespace gputare::sim
