#pragma once

// The files of --summary, --html, --markdown, --junit, --csv and --trace. They are checked before the work,
// and written after it.

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/os/files.hpp"
#include "base/result.hpp"
#include "output/files/own_files.hpp"
#include "output/formats/document.hpp"
#include "output/formats/junit.hpp"

namespace gputare::output {

/// Takes a file's text piece by piece, and holds only a buffer of it in memory. After an error it drops what
/// it is given.
class Sink {
 public:
  explicit Sink(int fd) : fd_(fd) {}

  void write(std::string_view text);
  /// Writes what is left, and gives the first error.
  SystemResult<> flush();

 private:
  int fd_;
  std::string buffer_;
  SystemResult<> state_;
};

using Producer = std::function<Result<>(Sink&)>;

/// The file is replaced only once all is written, where the file and its folder allow that.
Result<> produce_file(const Path& file, const Producer& produce);

/// The files that a command's flags name.
struct OutputFiles {
  std::optional<Path> summary;
  std::optional<Path> html;
  std::optional<Path> markdown;
  std::optional<Path> junit;
  std::optional<Path> csv;
  std::optional<Path> trace;
  /// Files under flags that only one command has, such as --env-file. That command writes them.
  std::vector<Output> others;
  /// No output may be the record, or a file that the benchmark writes for --metric or --window.
  std::optional<Path> record;
  std::vector<Output> inputs;
};

/// The flags of the files that `write_outputs` writes.
inline constexpr auto result_files =
    std::to_array<std::pair<std::string_view, std::optional<Path> OutputFiles::*>>(
        {{"--summary", &OutputFiles::summary},
         {"--html", &OutputFiles::html},
         {"--markdown", &OutputFiles::markdown},
         {"--junit", &OutputFiles::junit},
         {"--csv", &OutputFiles::csv},
         {"--trace", &OutputFiles::trace}});

/// The file's absolute path, with no symbolic link in it.
Path resolved(const Path& file);

/// Whether both files are given and one would be written over the other. That never holds for streams, which
/// are only appended to.
bool are_one_file(const std::optional<Path>& a, const std::optional<Path>& b);

/// Whether the output is GitHub's step summary. Other commands of the same step write there too, so it is
/// appended to.
bool is_step_summary(const Output& output);

/// Refuses an output that cannot be written, that would replace a file which is not gputare's, or that is the
/// file of a --metric or a --window. It changes no file.
Result<> check_output(const Output& output, const OutputFiles& files);

/// Calls `check_output` for each output, and checks that no two of them are one file.
Result<> check_outputs(const OutputFiles& files);

/// Checks the outputs before a long run and not after it. It then removes earlier results and leaves an error
/// in --junit, so that no old "clean" is read if gputare is killed. `command` is "run", "compare" and so on.
Result<> prepare_outputs(const OutputFiles& files, std::string_view command);

/// Whether a run has written this output since `prepare_outputs`.
bool has_a_result(const Output& output);

/// What goes into each file. A function is called only if its flag was given, and no file is written for one
/// that is not set.
struct Contents {
  Producer summary;
  /// The document serves both --html and --markdown.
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

  void add(const Written& more);
};

/// Writes every file that it can. Call it before printing, since a terminal may be gone and a pipe may never
/// be read.
Written write_outputs(const OutputFiles& files, const Contents& contents);

/// Writes one file. If the benchmark has written to the same path, its file stays, and gputare's goes beside
/// it.
void write_output(const Output& output, const Producer& produce, Written& written);

Producer text_of(std::function<std::string()> make);

/// The page, the Markdown and the JUnit of a command that could not do its job.
Contents contents_of_error(std::string_view command, const Error& error);

}  // namespace gputare::output
