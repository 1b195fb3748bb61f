#pragma once

#include <optional>

#include "cli/invocation.hpp"
#include "config/options.hpp"
#include "exports/run_exports.hpp"
#include "model/summary.hpp"
#include "run/rejudge.hpp"

// The files that a run writes, and its last words.

namespace gputare::cli {

using exports::check_not_a_program;

/// Found out before an hour's run, not after. And if we are killed, no earlier "clean" is left to be read.
Result<> clear_summary(const Path& summary);

/// Checks --record and --summary, and clears the latter. If they will not do, it concludes with the exit
/// code.
std::optional<int> refuse_outputs(const Options& options);

/// It is a stream, absent or empty, or starts as a summary does.
bool may_be_a_summary(const Path& file);

/// Output that was lost turns a pass into an error. Any other exit code says more, and stays.
constexpr int after_writing(int code, bool all_is_written) {
  return code == exit_code::ok && !all_is_written ? exit_code::error : code;
}

/// Writes --summary. Returns `exit_code`, unless that is 0 and the file cannot be written.
int write_summary(const std::optional<Path>& file, std::string_view json, int exit_code);

/// That, and the summary on standard error.
int conclude(const Summary& summary, const std::optional<Path>& summary_file, bool as_json);

/// Writes the exports, and tells what went wrong. Returns `exit_code`, unless that is 0 and one cannot be
/// written.
int export_files(const Options& options, const exports::Contents& contents, int exit_code);

/// The exports that flags name, without those of a config file.
Options exports_of_flags(const Invocation& invocation);

/// A stored record's summary and timeline, from one reading.
Result<exports::JudgedRun> judge_with_timeline(const RunInput& input, const Flags& flags, ResultFiles files,
                                               Detail detail, const OnEvent& on_event = nullptr);

/// After bad usage, the page, the Markdown and the JUnit that the flags name get the error, where that is
/// safe.
void export_refusal(const Invocation& invocation, std::string_view command, const Error& error);

}  // namespace gputare::cli
