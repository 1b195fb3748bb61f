#pragma once

#include <optional>

#include "config/options.hpp"
#include "exports/outputs.hpp"
#include "model/summary.hpp"
#include "validate/results.hpp"

// The files that a run writes, and its last words.

namespace gputare::cli {

using exports::check_not_a_program;

/// --junit, if it was given.
Result<> write_junit(const std::optional<Path>& file, const validate::Validation& validation,
                     const Summary& run);

/// Found out before an hour's run, not after. And if we are killed, no earlier "clean" is left to be read.
Result<> clear_summary(const Path& summary);

/// Checks --record and --summary, and clears the latter. If they will not do, it concludes with the exit
/// code.
std::optional<int> refuse_outputs(const Options& options);

/// It is a stream, absent or empty, or starts as a summary does.
bool may_be_a_summary(const Path& file);

/// Writes --summary. Returns `exit_code`, unless that is 0 and the file cannot be written.
int write_summary(const std::optional<Path>& file, std::string_view json, int exit_code);

/// That, and the summary on standard error.
int conclude(const Summary& summary, const std::optional<Path>& summary_file, bool as_json);

}  // namespace gputare::cli
