#pragma once

#include <sys/types.h>

#include "base/os/unique_fd.hpp"

// Write locks of an open file description. One ends with its last descriptor, so it is a sign of life, and
// unlike a flock it takes a file that is open for writing: a mere reader cannot fake one.

namespace gputare {

/// By default the whole file, however it grows.
struct ByteRange {
  off_t start = 0;
  off_t length = 0;
};

/// It does not wait. On failure errno is set.
bool lock_range(const UniqueFd& file, ByteRange range = {});

void unlock_range(const UniqueFd& file, ByteRange range = {});

/// Whether another opening of the file holds a write lock there.
bool is_range_locked(const UniqueFd& file, ByteRange range = {});

}  // namespace gputare
