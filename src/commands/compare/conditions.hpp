#pragma once

#include "commands/compare/comparison.hpp"

namespace gputare::comparing {

/// Fills in each side's conditions, except its drivers, and how they differ from the first side's.
void compare_conditions(Comparison& comparison);

/// "a or b".
std::string either_of(const std::set<std::string>& texts);

}  // namespace gputare::comparing
