#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "config/options.hpp"
#include "exports/document.hpp"
#include "exports/junit.hpp"
#include "exports/sink.hpp"

// The files of --html, --markdown, --junit, --csv and --trace: checked before the work, written after it.

namespace gputare::exports {

/// A file that a command writes under a flag of its own, such as "--log-file".
struct Output {
  std::string_view flag;
  std::optional<Path> file;
};

std::vector<Output> outputs_of(const Options& options);

/// Both are given, and one would be written over the other. Streams are only appended to.
bool are_one_file(const std::optional<Path>& a, const std::optional<Path>& b);

/// With a flag's value forgotten, or its shell variable empty, the next word is the benchmark.
Result<> check_not_a_program(std::string_view flag, const std::optional<Path>& file);

/// Refuses an export, or one of `others`, that cannot be written, or that would replace a program, a record,
/// --summary or another of them. It changes no file.
Result<> check_outputs(const Options& options, std::span<const Output> others = {});

/// That, before a run. It also removes an earlier run's page and Markdown, and leaves an error in --junit, so
/// that no old "clean" is read should we be killed. `command` is "run", "compare" ...
Result<> prepare_outputs(const Options& options, std::string_view command,
                         std::span<const Output> others = {});

/// Each is called only if its flag was given. One that is not set writes no file.
struct Contents {
  /// For --html and --markdown.
  std::function<Document()> document;
  std::function<TestReport()> junit;
  Producer csv;
  Producer trace;
};

/// Writes every file that it can, and returns what went wrong with the others.
std::vector<Error> write_exports(const Options& options, const Contents& contents);

/// The same for a file of one of `others`.
Result<> write_output(const Output& output, const Producer& produce);

/// The page, the Markdown and the JUnit of a command that could not do its job.
Contents contents_of_error(std::string_view command, const Error& error);

}  // namespace gputare::exports
