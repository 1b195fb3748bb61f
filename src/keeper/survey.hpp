#pragma once

#include <vector>

#include "model/lock.hpp"
#include "os/files.hpp"

namespace gputare {

/// What the journal says is locked on this node, by whom and since when. It needs no privilege.
std::vector<SeenLock> survey_locks(const Path& state_dir);

}  // namespace gputare
