#pragma once

#include <string>
#include <vector>

#include "session/client/supervisor.hpp"

// What `run`, `lock` and `restore` ask of a keeper alike. No signal cuts these short.

namespace gputare {

/// How long a keeper may take to undo what it holds.
Seconds time_to_restore(const Options& options);

/// Asks for a change, under a deadline that is only for a keeper that is stuck.
Result<> ask_keeper(Supervisor& supervisor, const Options& options, Request::Body request);

/// Puts back what dead owners left on these GPUs, and says so. A failure is a warning.
void recover_leftovers(Supervisor& supervisor, const Options& options, const std::vector<SeenLock>& locks,
                       const std::vector<std::string>& gpus);

/// This user's standing locks that have ended without their asking. Each is given only once.
std::vector<Error> take_ended_locks(const Options& options, const Hello& hello);

/// Says which settings took the nearest supported value.
void tell_of_rounding(const Hello& hello, const std::vector<AppliedLock>& locks);

/// "gputare restore", with the flags that it needs here.
std::string restore_command(const Options& options);

}  // namespace gputare
