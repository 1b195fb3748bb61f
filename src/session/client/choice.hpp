#pragma once

#include "node/selection/selection.hpp"
#include "record/model/gpu_state.hpp"
#include "session/config/options.hpp"

namespace gputare {

/// Fails if the node has no GPU, and says which drivers were tried.
Result<> check_has_gpus(const Hello& hello);

/// Chooses the GPUs for `run` and `wait`. Every one of them can be read.
Result<Selection> choose_gpus(const NodeState& node, const Options& options);

/// Fails if one of these GPUs cannot be read, and names the first.
Result<> check_usable(const NodeState& node, const std::vector<int>& indexes);

}  // namespace gputare
