#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "record/model/hold.hpp"
#include "record/model/lock.hpp"

namespace gputare {

/// What the journal says is locked on this node, by whom and since when. It needs no privilege.
std::vector<SeenLock> survey_locks(const Path& state_dir);

/// Only those that are wanted, since Slurm may have to be asked about each job that has one.
using LockFilter = std::function<bool(const std::string& gpu, const std::optional<std::string>& job_id)>;
std::vector<SeenLock> survey_locks(const Path& state_dir, const LockFilter& is_wanted);

/// The standing locks as holds. It never asks Slurm, and so never waits.
std::vector<Hold> survey_standing_locks(const Path& state_dir);

}  // namespace gputare
