#pragma once

#include <optional>
#include <string>
#include <vector>

#include "output/files/outputs.hpp"
#include "record/model/outcome.hpp"

namespace gputare {

enum class Stream { standard_output, standard_error };

/// How a command ends. Every command returns one, and `emit` prints it.
struct CommandResult {
  int exit_code = exit_code::ok;
  /// Whether `json` is printed in place of `text`.
  bool as_json = false;
  std::string text;
  std::string json;
  /// A command that wraps a benchmark leaves standard output to the benchmark.
  Stream text_stream = Stream::standard_output;
  Stream json_stream = Stream::standard_output;
  /// What became of the files that the command has written.
  output::Written written;
  /// These three go to standard error, with or without --json.
  std::string message;
  std::vector<Error> warnings;
  std::vector<Error> errors;
  /// Whether output that cannot be written turns exit code 0 into an error. It is false where the exit code
  /// reports something else, such as a lock that was made.
  bool needs_its_output = true;
  /// The signal that interrupted the command. gputare ends by it once all is printed.
  std::optional<int> signal;
};

/// The result of a command that could not do its job, and has no JSON of its own for that.
CommandResult failure(const Error& error, bool as_json);

/// The lines that name the files which were written, and say what went wrong with the others.
std::string written_text(const output::Written& written, Style style);

/// Prints the result and returns the exit code, unless it ends the process by the result's signal.
int emit(const CommandResult& result);

}  // namespace gputare
