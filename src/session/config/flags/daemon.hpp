#pragma once

#include <span>

namespace gputare {

struct Option;

std::span<const Option> daemon_flags();

}  // namespace gputare
