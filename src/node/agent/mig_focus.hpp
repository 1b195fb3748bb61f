#pragma once

#include "node/driver/node.hpp"

namespace gputare {

/// Where CMD will get only some MIG instances of a GPU, has that GPU read through those alone.
void focus_on_instances(OpenNode& node, const Open& setup);

}  // namespace gputare
