#pragma once

#include <optional>
#include <span>

#include "os/files.hpp"

namespace gputare {

struct Option;

struct CheckOptions {};

std::span<const Option> check_flags();

}  // namespace gputare
