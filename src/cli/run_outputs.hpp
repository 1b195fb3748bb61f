#pragma once

#include "cli/conclusion.hpp"

namespace gputare::cli {

/// Writes a run's --summary and exports. A file that sibling tasks share gets the result of them all.
exports::Written write_run_outputs(const Options& options, const exports::JudgedRun& run);

}  // namespace gputare::cli
