#pragma once

// What the commands `compare` and `sweep` have in common.

#include <optional>
#include <string>
#include <vector>

#include "commands/experiment/experiment.hpp"
#include "commands/subcommand.hpp"
#include "session/config/layers.hpp"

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

/// Takes each --metric that is a bare name out of `flags`, and returns those names. Such a flag picks a
/// figure that the runs have anyway.
std::vector<std::string> take_metric_names(Flags& flags);

/// Refuses a bare --metric unless it names a figure that gputare itself gives the runs.
Result<> check_own_figure(const std::string& name, const Options& options);

/// Adds the reason why an experiment ended early to its result, with the end of the command's output and the
/// signal.
void add_halt(CommandResult& result, const std::optional<Halt>& halt);

/// Reads the index, and judges each of its records again.
Result<Experiment> read_experiment(const Path& folder, const Flags& flags);

/// Applies the plan's options, and over them what the user gives now. A name in the plan that is no flag's is
/// passed over.
Result<> apply_stored_options(const ExperimentPlan& plan, const Flags& flags, Options& options);

}  // namespace gputare
