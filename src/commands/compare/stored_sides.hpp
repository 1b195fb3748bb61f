#pragma once

#include "commands/compare/command.hpp"
#include "commands/compare/comparison.hpp"
#include "session/config/layers.hpp"

namespace gputare::comparing {

/// --records against --against. Each names records, or folders of them.
Comparison compare_records(const CompareOptions& options, const Flags& flags);

}  // namespace gputare::comparing
