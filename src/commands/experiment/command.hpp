#pragma once

#include <optional>

#include "commands/experiment/experiment.hpp"
#include "commands/subcommand.hpp"

// What the commands `compare` and `sweep` have in common.

namespace gputare {

/// An option that is not set leaves the choice to the command.
struct ExperimentOptions : Options {
  std::optional<int> runs;
  std::optional<int> warmup;
  Ratio confidence = percent(95);
  std::optional<int> seed;
};

constexpr std::string_view experiment_group = "The experiment";
std::vector<Option> experiment_flags();

/// Adds the reason why an experiment ended early to its result, with the end of the command's output and the
/// signal.
void add_halt(CommandResult& result, const std::optional<Halt>& halt);

}  // namespace gputare
