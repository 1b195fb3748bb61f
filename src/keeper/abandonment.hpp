#pragma once

#include <string>

#include "keeper/journal.hpp"

namespace gputare {

/// How long until its --for is up. Nothing if it has none.
std::optional<Seconds> time_left(const JournalFile& file);

/// Its keeper has died, its job has ended, its time is up, or it is corrupt. It may have to ask Slurm.
bool is_abandoned(const JournalFile& file);

/// "user ana's job 7", "user ana's run (pid 4100)", "user ana".
std::string describe_owner(const JournalFile& file);

}  // namespace gputare
