#pragma once

#include <string>
#include <vector>

#include "commands/experiment/experiment.hpp"
#include "commands/sweep/command.hpp"

namespace gputare::sweep {

/// Runs `command` at each of the settings that `options` list, or searches for the highest clock that it
/// holds. It reports each run on standard error. An error means that nothing was begun.
Result<Experiment> conduct(SweepOptions options, const std::vector<std::string>& command);

}  // namespace gputare::sweep
