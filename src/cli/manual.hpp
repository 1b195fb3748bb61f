#pragma once

#include <string>

#include "cli/invocation.hpp"

// Manual pages, in roff.

namespace gputare {

std::string general_manual();
std::string manual_for(const Subcommand& subcommand);

}  // namespace gputare
