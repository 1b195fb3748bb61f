#pragma once

#include "base/os/files.hpp"

namespace gputare {

/// Makes a folder that every user may add to, as /tmp is, whatever the umask. A folder that exists is left as
/// it is, and a failure shows when the folder is used. No other thread may make a file meanwhile.
void make_shared_folder(const Path& folder);

}  // namespace gputare
