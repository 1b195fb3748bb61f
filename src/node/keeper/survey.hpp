#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "node/keeper/journal.hpp"
#include "record/model/hold.hpp"
#include "record/model/lock.hpp"

namespace gputare {

/// Returns the time until the lock's --for is up, if the lock has one.
std::optional<Seconds> time_left(const JournalFile& file);

/// Returns how long ago the lock's owner was last seen to use the GPU, or nothing for a lock that never gives
/// way.
std::optional<Seconds> idle_time(const JournalFile& file);

/// Whether the lock has been idle for too long, as far as anybody has noted, and somebody waits for its GPU.
bool should_give_way(const JournalFile& file);

/// Whether the entry is due to be undone: its keeper has died, its job has ended, its time is up, it should
/// give way and has no minder, or it is corrupt. This may have to ask Slurm.
bool is_abandoned(const JournalFile& file);

/// Returns a text such as "user ana's job 7", "user ana's run (pid 4100)" or "user ana".
std::string describe_owner(const JournalFile& file);

/// Lists what the journal says is locked on this node, by whom and since when. It needs no privilege.
std::vector<SeenLock> survey_locks(const Path& state_dir);

/// A filter keeps the survey short, since Slurm may have to be asked about each job that has a lock.
using LockFilter = std::function<bool(const std::string& gpu, const std::optional<std::string>& job_id)>;
std::vector<SeenLock> survey_locks(const Path& state_dir, const LockFilter& is_wanted);

/// Lists the standing locks as holds. It never asks Slurm, and so never waits.
std::vector<Hold> survey_standing_locks(const Path& state_dir);

}  // namespace gputare
