#pragma once

#include <string_view>

#include "base/os/files.hpp"
#include "base/result.hpp"
#include "output/result.hpp"

namespace gputare {

/// Appends a command's result to the file that Kubernetes shows as a container's termination message. What
/// the benchmark or an earlier command has put there stays.
Result<> append_termination_message(const Path& file, std::string_view command, const CommandResult& result);

}  // namespace gputare
