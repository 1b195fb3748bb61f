#pragma once

#include "model/event.hpp"
#include "os/files.hpp"

namespace gputare {

HostSampled sample_host(const Path& procfs, const Path& sysfs);

std::string host_name();

}  // namespace gputare
