#pragma once

#include <string>
#include <vector>

#include "config/options.hpp"
#include "experiment/compare/comparison.hpp"

namespace gputare::comparing {

/// Runs each of these lines of shell once a round, and compares them.
Comparison compare_commands(const std::vector<std::string>& lines, Options options);

}  // namespace gputare::comparing
