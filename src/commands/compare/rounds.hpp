#pragma once

#include <string>
#include <vector>

#include "commands/compare/command.hpp"
#include "commands/compare/comparison.hpp"

namespace gputare::comparing {

/// Runs each of these lines of shell once a round, and compares them.
Comparison compare_commands(const std::vector<std::string>& lines, CompareOptions options);

}  // namespace gputare::comparing
