#pragma once

#include "base/os/files.hpp"

// Tells whether an epilog will restore the settings after a Slurm job, which matters where there is no
// daemon.

namespace gputare {

/// The epilog leaves a mark each time that it runs.
void mark_epilog(const Path& state_dir);
bool has_epilog(const Path& state_dir);

/// Decides by the epilog's mark or, on a node whose first job this is, by Slurm's configuration. It may have
/// to ask Slurm.
bool epilog_restores(const Path& state_dir);

}  // namespace gputare
