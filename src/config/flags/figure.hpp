#pragma once

#include <optional>
#include <span>

#include "os/files.hpp"

namespace gputare {

struct Option;

struct FigureOptions {};

std::span<const Option> figure_flags();

}  // namespace gputare
