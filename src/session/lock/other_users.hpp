#pragma once

#include <string>
#include <vector>

#include "session/client/supervisor.hpp"

namespace gputare {

/// For settings that are made with no gate before them. It takes one look at these GPUs, and refuses them if
/// somebody else works there, unless --force is given.
Result<> check_nobody_else_works(Supervisor& supervisor, const Options& options,
                                 const std::vector<std::string>& gpus);

}  // namespace gputare
