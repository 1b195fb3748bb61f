#pragma once

#include "node/selection/selection.hpp"
#include "record/model/gpu_state.hpp"
#include "session/client/supervisor.hpp"
#include "session/config/options.hpp"

namespace gputare {

/// Fails if the node has no GPU, and says which drivers were tried.
Result<> check_has_gpus(const Hello& hello);

/// Chooses the GPUs that --gpus names, or else the visible ones. Every one of them can be read.
Result<Selection> choose_gpus(const NodeState& node, const Options& options);

/// Chooses the GPUs for `run` and `wait`. With --own port:N and without --gpus, they are that server's.
Result<Selection> choose_gpus_of_benchmark(Supervisor& supervisor, const Options& options);

/// Fails if one of these GPUs cannot be read, and names the first.
Result<> check_usable(const NodeState& node, const std::vector<int>& indexes);

}  // namespace gputare
