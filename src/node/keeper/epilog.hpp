#pragma once

#include "base/os/files.hpp"

// Whether something will restore after a Slurm job, where there is no daemon.

namespace gputare {

/// The epilog leaves a mark each time that it runs.
void mark_epilog(const Path& state_dir);
bool has_epilog(const Path& state_dir);

/// By that mark or, on a node whose first job this is, by Slurm's configuration. It may have to ask Slurm.
bool epilog_restores(const Path& state_dir);

}  // namespace gputare
