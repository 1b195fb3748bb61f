#pragma once

#include "output/node_view.hpp"
#include "session/client/supervisor.hpp"

namespace gputare {

/// Reads the GPUs once, for `status` and `who`. One that hangs or is lost does not hide the others.
NodeView take_snapshot(Supervisor& supervisor, const Options& options);

/// Asks Slurm for what /proc does not tell about the jobs of the GPUs' processes.
void add_job_details(NodeView& view, const Options& options);

}  // namespace gputare
