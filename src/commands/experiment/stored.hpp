#pragma once

#include "commands/experiment/experiment.hpp"
#include "session/config/layers.hpp"

namespace gputare {

/// Reads the index, and judges each of its records again.
Result<Experiment> read_experiment(const Path& folder, const Flags& flags);

/// Applies the plan's options, and over them what the user gives now. A name in the plan that is no flag's is
/// passed over.
Result<> apply_stored_options(const ExperimentPlan& plan, const Flags& flags, Options& options);

}  // namespace gputare
