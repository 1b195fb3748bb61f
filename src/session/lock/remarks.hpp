#pragma once

#include <vector>

#include "base/os/files.hpp"
#include "record/model/event.hpp"
#include "session/config/options.hpp"

namespace gputare {

/// Says what the restore of these locks does to a clock lock that was not gputare's. No remark is returned
/// twice.
std::vector<Error> remarks_on_earlier_locks(const Path& state_dir, const Hello& hello,
                                            const std::vector<AppliedLock>& locks);

/// Describes this user's standing locks that have ended without their asking. Each is returned only once.
std::vector<Error> take_ended_locks(const Options& options, const Hello& hello);

/// Prints which settings took the nearest supported value.
void report_rounding(const Hello& hello, const std::vector<AppliedLock>& locks);

}  // namespace gputare
