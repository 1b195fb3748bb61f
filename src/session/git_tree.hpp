#pragma once

#include <optional>
#include <string>

#include "base/os/files.hpp"
#include "base/time.hpp"

namespace gputare {

/// Reads the commit from git's files, since starting git would cost more than the rest of a run's start.
std::optional<std::string> checked_out_commit(const Path& directory);

/// Asks git whether tracked files differ from the commit. That takes long in a large tree, so call it only
/// after the measurement. It gives nothing without git, or if git takes longer than `limit`.
std::optional<bool> differs_from_commit(const Path& directory, const std::string& commit, Seconds limit);

}  // namespace gputare
