#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "output/exports/document.hpp"
#include "output/exports/junit.hpp"
#include "output/exports/own_files.hpp"
#include "output/exports/sink.hpp"
#include "session/config/options.hpp"

// The files of --html, --markdown, --junit, --csv and --trace: checked before the work, written after it.

namespace gputare::exports {

/// The exports.
std::vector<Output> outputs_of(const Options& options);
/// Those, and --summary.
std::vector<Output> results_of(const Options& options);

/// The same, as the members that hold them.
std::vector<std::pair<std::string_view, std::optional<Path>*>> files_of(Options& options);

/// Absolute, and with no link in it.
Path resolved(const Path& file);

/// Both are given, and one would be written over the other. Streams are only appended to.
bool are_one_file(const std::optional<Path>& a, const std::optional<Path>& b);

/// Other commands of the same GitHub step write there too, so it is appended to.
bool is_step_summary(const Output& output);

/// Refuses one that cannot be written, that would replace a file which is not ours, or that is the file of a
/// --metric or a --window. It changes no file.
Result<> check_output(const Output& output, const Options& options);

/// That for each export and each of `others`, which must also differ from each other, --record and --summary.
Result<> check_outputs(const Options& options, std::span<const Output> others = {});

/// Takes away what an earlier run left in a checked output, so that no old "clean" is read should we be
/// killed.
void clear_stale(const Output& output);

/// Before a run: checks the outputs, clears the page and the Markdown, and leaves an error in --junit.
/// `command` is "run", "compare" ...
Result<> prepare_outputs(const Options& options, std::string_view command,
                         std::span<const Output> others = {});

/// A run has written it since it was prepared.
bool has_a_result(const Output& output);

/// Each is called only if its flag was given. One that is not set writes no file.
struct Contents {
  /// For --html and --markdown.
  std::function<Document()> document;
  std::function<TestReport()> junit;
  Producer csv;
  Producer trace;
};

/// What became of a command's outputs.
struct Written {
  std::vector<std::string> files;
  std::vector<Error> warnings;
  std::vector<Error> errors;
};

/// Writes every export that it can.
void write_exports(const Options& options, const Contents& contents, Written& written);

/// If the command has written the output's path, its file stays, and ours goes beside it.
void write_output(const Output& output, const Producer& produce, Written& written);

Producer text_of(std::function<std::string()> make);

/// The page, the Markdown and the JUnit of a command that could not do its job.
Contents contents_of_error(std::string_view command, const Error& error);

}  // namespace gputare::exports
