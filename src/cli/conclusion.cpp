#include "cli/conclusion.hpp"

#include <fmt/format.h>

#include "report/run_summary.hpp"
#include "run/console.hpp"

namespace gputare::cli {
namespace {

namespace fs = std::filesystem;

Error cannot_write(const Path& summary, SystemError error) {
  return {fmt::format("cannot write the summary {}: {}", summary.native(), error.text()),
          "name another file with --summary"};
}

std::string start_of(const Path& file) { return is_stream(file) ? "" : read_file(file, 4).value_or(""); }

}  // namespace

Result<> clear_summary(const Path& summary) {
  if (is_stream(summary)) return {};
  if (auto harmless = check_not_a_program("--summary", summary); !harmless) return harmless;
  if (const auto opened = open_for_output(summary); !opened)
    return fail(cannot_write(summary, opened.error()));
  std::error_code stays_empty;
  if (!fs::is_symlink(summary, stays_empty)) fs::remove(summary, stays_empty);
  return {};
}

std::optional<int> refuse_outputs(const Options& options) {
  if (options.summary) {
    const auto cleared = exports::are_one_file(options.record, options.summary)
                             ? fail("--record and --summary name the same file", "give each its own")
                             : clear_summary(*options.summary);
    if (!cleared) return conclude({.error = cleared.error()}, std::nullopt, options.json);
  }
  if (const auto harmless = check_not_a_program("--record", options.record); !harmless)
    return conclude({.error = harmless.error()}, options.summary, options.json);
  return std::nullopt;
}

bool may_be_a_summary(const Path& file) { return start_of(file).empty() || start_of(file).starts_with('{'); }

int write_summary(const std::optional<Path>& file, std::string_view json, int exit_code) {
  const auto written = file ? replace_file(*file, json) : SystemResult<>{};
  if (written) return exit_code;
  tell(cannot_write(*file, written.error()));
  return after_writing(exit_code, false);
}

int conclude(const Summary& summary, const std::optional<Path>& summary_file, bool as_json) {
  // The file first: a terminal may be gone, and a pipe may never be read.
  const int code = write_summary(summary_file, summary_json(summary), summary.exit_code);
  tell(as_json ? summary_json(summary) : render_summary(summary, message_style()));
  return code;
}

int export_files(const Options& options, const exports::Contents& contents, int exit_code) {
  const auto errors = exports::write_exports(options, contents);
  for (const Error& error : errors) tell(error);
  return after_writing(exit_code, errors.empty());
}

Options exports_of_flags(const Invocation& invocation) {
  Options options;
  options.exports = {.html = invocation.flag("html"),
                     .csv = invocation.flag("csv"),
                     .trace = invocation.flag("trace"),
                     .markdown = invocation.flag("markdown"),
                     .junit = invocation.flag("junit")};
  return options;
}

Result<exports::JudgedRun> judge_with_timeline(const RunInput& input, const Flags& flags, ResultFiles files,
                                               Detail detail, const OnEvent& on_event) {
  TimelineFold fold{detail};
  auto summary = judge_input(input, flags, files, [&](const Event& event) {
    fold.observe(event);
    if (on_event) on_event(event);
  });
  if (!summary) return fail(summary.error());
  Timeline timeline = std::move(fold).finish(input.name);
  if (input.can_be_read_again && !timeline.sources.empty()) timeline.sources.front().replay = input.read;
  return exports::JudgedRun{std::move(*summary), std::move(timeline)};
}

void export_refusal(const Invocation& invocation, std::string_view command, const Error& error) {
  exports::write_exports(exports_of_flags(invocation), exports::contents_of_error(command, error));
}

}  // namespace gputare::cli
