#pragma once

#include <string>

#include "cli/invocation.hpp"

namespace gputare {

constexpr std::string_view general_purpose =
    "Wait for empty GPUs, lock their clocks, run a benchmark, and say whether to trust its number";

std::string general_help();
std::string help_for(const Subcommand& subcommand);

}  // namespace gputare
