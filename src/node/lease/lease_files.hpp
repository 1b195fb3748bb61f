#pragma once

#include <sys/stat.h>

#include "base/os/files.hpp"
#include "base/time.hpp"

namespace gputare {

inline Path leases_folder(const Path& state_dir) { return state_dir / "leases"; }

/// Opens a file that is there for its flock, and makes it for all users if it is missing.
SystemResult<UniqueFd> open_lease_file(const Path& path);

/// How long ago that file was last written or touched.
Seconds time_since_touch(const struct stat& status);

}  // namespace gputare
