#pragma once

#include <sys/types.h>

#include "base/os/unique_fd.hpp"

// These are write locks on an open file description (OFD locks). Such a lock ends with its last descriptor,
// so it shows that its owner is alive. Unlike a flock it needs a file that is open for writing, so a mere
// reader cannot fake one.

namespace gputare {

/// The default range is the whole file, however it grows.
struct ByteRange {
  off_t start = 0;
  off_t length = 0;
};

/// Takes the lock without waiting. On failure errno is set.
bool lock_range(const UniqueFd& file, ByteRange range = {});

void unlock_range(const UniqueFd& file, ByteRange range = {});

/// Whether another opening of the file holds a write lock there.
bool is_range_locked(const UniqueFd& file, ByteRange range = {});

}  // namespace gputare
