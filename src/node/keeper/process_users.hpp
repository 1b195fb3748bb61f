#pragma once

#include "record/model/gpu_state.hpp"

// Decides which user a GPU's processes belong to, as far as settings and holds are concerned.

namespace gputare {

/// Whether the process is another user's, whom a setting would slow. A process whose user is not known
/// counts.
bool is_another_users(const GpuProcess& process, unsigned uid);

/// Whether this user may be using the GPU. A list that cannot be read counts, and so does a process whose
/// user is not known, or that is in a container, where it may run as anybody.
bool may_be_in_use_by(const Reading<std::vector<GpuProcess>>& processes, unsigned uid);

}  // namespace gputare
