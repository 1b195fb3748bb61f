#pragma once

#include <span>

namespace gputare {

struct Option;

std::span<const Option> hook_flags();

}  // namespace gputare
