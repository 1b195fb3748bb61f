#pragma once

#include <optional>
#include <string>
#include <vector>

#include "commands/experiment/command.hpp"

namespace gputare {

struct CompareOptions : ExperimentOptions {
  Ratio threshold = percent(2);
  std::vector<Path> records;
  std::vector<Path> against;
  std::optional<Path> hyperfine_json;
  /// Each --rename as it was typed. Only the runs can tell at which equals sign OLD ends.
  std::vector<std::string> renames;
  /// The metrics to compare, which every side must have. A name also stands for the cases under it, and an
  /// empty name for all metrics. With no name at all, they are the runs' metrics, or else wall time.
  std::vector<std::string> compared;
};

/// `gputare report` of a stored comparison. Unless the user picks metrics now, the experiment's own choice
/// holds.
CommandResult report_comparison(const Experiment& experiment, CompareOptions options,
                                const output::OutputFiles& files);

}  // namespace gputare
