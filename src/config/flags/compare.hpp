#pragma once

#include <optional>
#include <span>

#include "os/files.hpp"

namespace gputare {

struct Option;

struct CompareOptions {};

std::span<const Option> compare_flags();

}  // namespace gputare
