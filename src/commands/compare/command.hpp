#pragma once

#include <optional>
#include <vector>

#include "commands/experiment/command.hpp"

namespace gputare {

struct CompareOptions : ExperimentOptions {
  Ratio threshold = percent(2);
  std::vector<Path> records;
  std::vector<Path> against;
  std::optional<Path> hyperfine_json;
};

/// `gputare report` of a stored comparison.
CommandResult report_comparison(const Experiment& experiment, const CompareOptions& options,
                                const output::OutputFiles& files);

}  // namespace gputare
