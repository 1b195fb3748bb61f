#pragma once

#include <string_view>

#include "base/result.hpp"

namespace gputare {

/// Checks JSON from another process or from a file before it is parsed. The JSON library copies a value by
/// recursion, so deep nesting would overflow the stack, and it takes some 80 bytes for each `{}`.
Result<> check_json_limits(std::string_view text);

}  // namespace gputare
