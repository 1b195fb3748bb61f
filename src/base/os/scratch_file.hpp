#pragma once

#include <string_view>

#include "base/os/files.hpp"

namespace gputare {

// A scratch file is a named file in the temporary folder. Its creator holds a lock on it, so the files of a
// killed process can be recognised.

constexpr std::string_view marks_file_prefix = "gputare-marks-";

/// Creates a private file, and returns it open and locked.
UniqueFd create_scratch_file(const Path& file);

/// Removes the scratch files with this prefix whose creator has gone.
void remove_abandoned_scratch_files(std::string_view prefix);

/// Opens a file in the temporary folder, for writing and reading, that disappears once it is closed.
SystemResult<UniqueFd> open_nameless_file();

}  // namespace gputare
