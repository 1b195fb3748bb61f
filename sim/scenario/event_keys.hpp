#pragma once

#include "base/result.hpp"
#include "sim/model/node.hpp"
#include "sim/scenario/keys.hpp"

namespace gputare::sim {

/// Reads an `[[event]]` table or the words after `inject`, and checks that it can happen to `node`.
/// `calls` are the functions that the simulated NVML has.
Result<Event> read_event(Keys keys, const Node& node, std::span<const std::string> calls);

}  // namespace gputare::sim
