#pragma once

#include "cli/invocation.hpp"
#include "commands/experiment/experiment.hpp"

namespace gputare::cli {

/// All of `gputare report` for a path that `is_experiment`: it prints, exports, and returns the exit code.
int report_experiment(const Invocation& invocation, const Path& folder);

int report_comparison(const Invocation& invocation, const Experiment& experiment, const Options& options);
int report_sweep(const Invocation& invocation, const Experiment& experiment, const Options& options);

}  // namespace gputare::cli
