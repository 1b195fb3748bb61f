#pragma once

#include <string>

#include "node/keeper/journal.hpp"

namespace gputare {

/// How long until its --for is up. Nothing if it has none.
std::optional<Seconds> time_left(const JournalFile& file);

/// How long ago its owner was last seen to use the GPU. Nothing for a lock that never gives way.
std::optional<Seconds> idle_time(const JournalFile& file);

/// It has been idle for too long, as far as anybody has noted, and somebody waits for its GPU.
bool should_give_way(const JournalFile& file);

/// Its keeper has died, its job has ended, its time is up, it should give way and has nobody to see to that,
/// or it is corrupt. It may have to ask Slurm.
bool is_abandoned(const JournalFile& file);

/// "user ana's job 7", "user ana's run (pid 4100)", "user ana".
std::string describe_owner(const JournalFile& file);

}  // namespace gputare
