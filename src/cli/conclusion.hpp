#pragma once

#include <optional>

#include "cli/invocation.hpp"
#include "output/exports/run_exports.hpp"
#include "output/style.hpp"
#include "record/model/summary.hpp"
#include "session/config/options.hpp"
#include "session/rejudge.hpp"

// The files that a run writes, and its last words.

namespace gputare::cli {

/// Checks --summary before an hour's run, not after. And if we are killed, no earlier "clean" is left to be
/// read.
Result<> clear_summary(const Options& options);

/// Checks --record and --summary, and clears the latter. If they will not do, it concludes with the exit
/// code.
std::optional<int> refuse_outputs(const Options& options);

/// Output that was lost turns a pass into an error. Any other exit code says more, and stays.
constexpr int after_writing(int code, bool all_is_written) {
  return code == exit_code::ok && !all_is_written ? exit_code::error : code;
}

void write_summary(const std::optional<Path>& file, const std::string& json, exports::Written& written);

/// Says which exports were written, and what went wrong. Returns `exit_code`, unless that is 0 and a file
/// could not be written.
int tell_written(const exports::Written& written, bool as_json, int exit_code);

/// Writes --summary, and the summary on standard error.
int conclude(const Summary& summary, const std::optional<Path>& summary_file, bool as_json);

/// The lines of `tell_written`.
std::string written_text(const exports::Written& written, bool as_json, Style style);

/// The exports that flags name, without those of a config file.
Options exports_of_flags(const Invocation& invocation);

/// A stored record's summary and timeline, from one reading.
Result<exports::JudgedRun> judge_with_timeline(const RunInput& input, const Flags& flags, ResultFiles files,
                                               Detail detail, const OnEvent& on_event = nullptr);

/// The runs of one step's sibling tasks become one.
std::vector<exports::JudgedRun> merge_sibling_runs(std::vector<exports::JudgedRun> runs);

/// It is that record's run, or was merged from it.
bool is_of_record(const exports::JudgedRun& run, const Path& record);

/// After bad usage: leaves out the outputs that may not be written, and clears --summary.
void drop_unusable_outputs(Options& options);

/// After bad usage, the page, the Markdown and the JUnit that the flags name get the error, where that is
/// safe.
void export_refusal(const Invocation& invocation, std::string_view command, const Error& error);

}  // namespace gputare::cli
