#pragma once

#include "commands/compare/comparison.hpp"
#include "session/config/layers.hpp"

namespace gputare::comparing {

/// --records against --against. Each names records, or folders of them.
Comparison compare_records(const Options& options, const Flags& flags);

}  // namespace gputare::comparing
