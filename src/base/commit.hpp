#pragma once

#include <string_view>

namespace gputare {

/// The commit that was built, with "-dirty" if the tree differed from it, or "unknown".
/// cmake/Commit.cmake writes the definition, so that a new commit compiles one small file.
std::string_view source_commit();

}  // namespace gputare
