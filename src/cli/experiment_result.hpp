#pragma once

#include <optional>
#include <string>

#include "cli/invocation.hpp"
#include "commands/experiment/experiment.hpp"
#include "output/exports/outputs.hpp"

// The files that an experiment writes, and its last words.

namespace gputare::cli {

struct ExperimentResult {
  /// For standard output.
  std::string text;
  std::string json;
  int exit_code = exit_code::error;
  std::optional<Halt> failure;
  exports::Contents contents;
  /// A file under a flag that only this kind has.
  exports::Output own_output;
  exports::Producer write_own_output;
};

/// Before the runs: checks --summary and the exports, and clears what an earlier experiment left in them.
Result<> prepare_experiment(const Options& options, std::string_view kind,
                            const exports::Output& own_output = {});

/// Writes them all, and prints. Returns the exit code, unless that is 0 and something could not be written.
int conclude_experiment(const ExperimentResult& result, const Options& options);

/// After bad usage: the options as far as they go, less the files that it would not be safe to write.
Options options_for_refusal(const Invocation& invocation);

}  // namespace gputare::cli
