#pragma once

#include "base/os/files.hpp"

namespace gputare {

/// Opens a file in the temporary folder, for writing and reading, that disappears once it is closed.
SystemResult<UniqueFd> open_nameless_file();

}  // namespace gputare
