#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gputare {

/// Those of `known` that `typed` most likely is a slip for, or is short for. None if all are far from it.
std::vector<std::string> nearest_words(std::string_view typed, std::span<const std::string> known);

}  // namespace gputare
