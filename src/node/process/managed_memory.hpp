#pragma once

#include "base/os/files.hpp"
#include "base/units.hpp"

namespace gputare {

/// The CUDA managed memory that a process has allocated, wherever its pages are now. Each allocation is a
/// mapping of /dev/nvidia-uvm. What cannot be read is not counted.
Bytes mapped_managed_memory(const Path& procfs, int pid);

}  // namespace gputare
