#pragma once

#include <cstddef>

#include "base/os/files.hpp"

// --record names the last attempt's record, so under --retries an earlier one moves aside.

namespace gputare {

/// bench.attempt1.jsonl for bench.jsonl.
Path attempt_record(const Path& record, std::size_t attempt);

/// Names the attempts' records beside this one that are past the `kept` of this run, and so an earlier run's.
/// They are the user's evidence, so they stay.
void warn_of_stale_attempts(const Path& record, std::size_t kept);

}  // namespace gputare
