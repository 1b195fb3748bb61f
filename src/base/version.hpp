#pragma once

#include <string_view>

namespace gputare {

/// The top CMakeLists.txt reads the project's version from this line.
constexpr std::string_view version = "0.1.0";

}  // namespace gputare
