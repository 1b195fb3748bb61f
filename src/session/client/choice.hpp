#pragma once

#include "node/selection/selection.hpp"
#include "record/model/gpu_state.hpp"
#include "session/config/options.hpp"

namespace gputare {

/// An error if the node has no GPU, which says what was looked for.
Result<> check_has_gpus(const Hello& hello);

/// The GPUs that `run` and `wait` are about. Every one of them can be read.
Result<Selection> choose_gpus(const NodeState& node, const Options& options);

/// An error that names the first of these GPUs that cannot be read.
Result<> check_usable(const NodeState& node, const std::vector<int>& indexes);

}  // namespace gputare
