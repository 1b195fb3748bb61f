// The changes that a node can undergo, each at the node's present time.
#pragma once

#include <optional>

#include "sim/model/node.hpp"

namespace gputare::sim {

/// Changes a setting and logs it. The caller has checked the value.
void apply(Node& node, Change change);

/// As when the driver shuts a GPU down.
void restore_defaults(Node& node, unsigned gpu);

/// Starts any event but a tenant, which needs a process.
void begin(Node& node, Event event);

void set_load(Node& node, int key, Load load);

/// The client's process has ended. Its entry and memory go as slowly as the driver lets them.
void client_exited(Node& node, int key);

/// Removes what has run its course.
void expire(Node& node);
std::optional<double> next_expiry(const Node& node);

/// Moves a replayed GPU on to this row of its log.
void show_row(Gpu& gpu, const LoggedRow& row);

}  // namespace gputare::sim
