#pragma once

#include "config/layers.hpp"
#include "experiment/compare/comparison.hpp"

namespace gputare::comparing {

/// --records against --against. Each names records, or folders of them.
Comparison compare_records(const Options& options, const Flags& flags);

}  // namespace gputare::comparing
