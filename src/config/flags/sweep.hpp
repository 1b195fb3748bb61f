#pragma once

#include <optional>
#include <span>

#include "os/files.hpp"

namespace gputare {

struct Option;

struct SweepOptions {};

std::span<const Option> sweep_flags();

}  // namespace gputare
