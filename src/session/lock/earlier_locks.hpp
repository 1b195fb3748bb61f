#pragma once

#include <vector>

#include "base/os/files.hpp"
#include "record/model/event.hpp"

namespace gputare {

/// What the restore of these locks does to a clock lock that was not gputare's. No remark is given twice.
std::vector<Error> remarks_on_earlier_locks(const Path& state_dir, const Hello& hello,
                                            const std::vector<AppliedLock>& locks);

}  // namespace gputare
