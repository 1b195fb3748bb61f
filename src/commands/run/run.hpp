#pragma once

// What `run` and `start` do alike with a run's files.

#include "commands/subcommand.hpp"
#include "output/run/exports.hpp"

namespace gputare {

/// Checks --record, and checks and clears the other files.
Result<> prepare_run_outputs(const output::OutputFiles& files);

/// Writes a run's --summary and exports. A file that sibling tasks share gets the result of them all.
output::Written write_run_outputs(const output::OutputFiles& files, const output::JudgedRun& run);

/// A run's summary, for standard error.
CommandResult result_of(const output::JudgedRun& run, bool as_json);

/// The summary of a run that could not begin.
CommandResult failure_of_run(const Invocation& invocation, const Error& error);

}  // namespace gputare
