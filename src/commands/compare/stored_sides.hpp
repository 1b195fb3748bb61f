#pragma once

#include "commands/compare/command.hpp"
#include "commands/compare/comparison.hpp"
#include "session/config/layers.hpp"

namespace gputare::comparing {

/// Compares the runs of --records with those of --against. Each flag names records, or folders of them.
Comparison compare_records(const CompareOptions& options, const Flags& flags);

}  // namespace gputare::comparing
