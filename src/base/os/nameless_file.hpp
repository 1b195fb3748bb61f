#pragma once

#include "base/os/files.hpp"

namespace gputare {

/// A file in the temporary folder, to write and read, that is gone once it is closed.
SystemResult<UniqueFd> open_nameless_file();

}  // namespace gputare
