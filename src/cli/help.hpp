#pragma once

#include <string>

#include "cli/invocation.hpp"

namespace gputare {

std::string general_help();
std::string help_for(const Subcommand& subcommand);

}  // namespace gputare
