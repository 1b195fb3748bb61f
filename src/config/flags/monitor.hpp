#pragma once

#include <optional>
#include <span>

#include "os/files.hpp"

namespace gputare {

struct Option;

struct MonitorOptions {};

std::span<const Option> monitor_flags();

}  // namespace gputare
