#pragma once

#include "model/event.hpp"
#include "os/files.hpp"

namespace gputare {

HostSampled sample_host(const Path& procfs, const Path& sysfs);

std::string host_name();

/// Slurm's name for this node, where we were started by its slurmd; else the host's.
std::string node_name();

}  // namespace gputare
