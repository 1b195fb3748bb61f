#pragma once

#include <string_view>

#include "base/os/files.hpp"

// Named files in the temporary folder. Their maker holds a lock on them, so a killed one's can be told.

namespace gputare {

constexpr std::string_view marks_file_prefix = "gputare-marks-";

/// A new private file, open for reading and locked.
UniqueFd create_scratch_file(const Path& file);

/// Removes those with this prefix whose maker has gone.
void remove_abandoned_scratch_files(std::string_view prefix);

}  // namespace gputare
