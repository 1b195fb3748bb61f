#pragma once

#include <functional>

#include "config/layers.hpp"
#include "experiment/experiment.hpp"

namespace gputare {

/// The record's policy holds, wherever it is read, but for what the user gives now.
Result<Summary> judge_stored_run(const Path& record, const Flags& flags,
                                 const std::function<void(const Event&)>& on_event = nullptr);

/// The index, with each of its records judged again.
Result<Experiment> read_experiment(const Path& folder, const Flags& flags);

/// The plan's options, and over them what the user gives now. A name in the plan that is
/// no flag's is passed over.
Result<Options> options_for(const ExperimentPlan& plan, const Flags& flags);

}  // namespace gputare
