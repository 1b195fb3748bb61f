#pragma once

#include <vector>

#include "commands/experiment/command.hpp"

namespace gputare {

/// Each value is a `GpuSettings` with one setting, since a clock may also be `base` or `max`.
struct SweepOptions : ExperimentOptions {
  std::vector<GpuSettings> clocks;
  /// Set by --clocks auto.
  bool searches = false;
  std::vector<GpuSettings> power_limits;
};

/// `gputare report` of a stored sweep.
CommandResult report_sweep(const Experiment& experiment, const ExperimentOptions& options,
                           const output::OutputFiles& files);

}  // namespace gputare
