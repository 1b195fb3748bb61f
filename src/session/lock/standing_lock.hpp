#pragma once

#include "output/locks.hpp"
#include "session/client/supervisor.hpp"

namespace gputare {

/// `gputare lock` on this node: settings that stay until `restore`, the Slurm job's end, or --for.
LockResult lock_node(Supervisor& supervisor, const Options& options);

/// `gputare restore` on this node. It ends the user's own standing locks, or anybody's for root, and undoes
/// what dead owners left. Root also ends the hold of a `start` or of a stopped run, and --force that of any
/// run.
RestoreResult restore_node(Supervisor& supervisor, const Options& options);

}  // namespace gputare
