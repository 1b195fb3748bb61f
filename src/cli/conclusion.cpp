#include "cli/conclusion.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "judge/verdict/siblings.hpp"
#include "output/console.hpp"
#include "output/run_summary.hpp"

namespace gputare::cli {

Result<> clear_summary(const Options& options) {
  const exports::Output summary{"--summary", options.summary};
  if (exports::are_one_file(options.record, options.summary))
    return fail("--record and --summary name the same file", "give each its own");
  return exports::check_output(summary, options).map([&] { exports::clear_stale(summary); });
}

std::optional<int> refuse_outputs(const Options& options) {
  if (const auto cleared = clear_summary(options); !cleared)
    return conclude({.error = cleared.error()}, std::nullopt, options.json);
  if (const auto usable = exports::check_output({"--record", options.record}, options); !usable)
    return conclude({.error = usable.error()}, options.summary, options.json);
  return std::nullopt;
}

void write_summary(const std::optional<Path>& file, const std::string& json, exports::Written& written) {
  exports::write_output({"--summary", file}, exports::text_of([&] { return json; }), written);
}

std::string written_text(const exports::Written& written, bool as_json, Style style) {
  std::string text;
  if (!as_json && !written.files.empty())
    text = fmt::format("gputare: wrote {}\n", printable(join(written.files, ", ")));
  for (const Error& warning : written.warnings) text += render_error({"warning: " + warning.what}, style);
  for (const Error& error : written.errors) text += render_error(error, style);
  return text;
}

int tell_written(const exports::Written& written, bool as_json, int exit_code) {
  print_message(written_text(written, as_json, message_style()));
  return after_writing(exit_code, written.errors.empty());
}

int conclude(const Summary& summary, const std::optional<Path>& summary_file, bool as_json) {
  // The file first: a terminal may be gone, and a pipe may never be read.
  exports::Written written;
  write_summary(summary_file, summary_json(summary), written);
  print_message(as_json ? summary_json(summary) : render_summary(summary, message_style()));
  return tell_written(written, as_json, summary.exit_code);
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

std::vector<exports::JudgedRun> merge_sibling_runs(std::vector<exports::JudgedRun> runs) {
  std::vector<Summary> summaries;
  std::multimap<std::string, Timeline> timelines;
  for (auto& [summary, timeline] : runs) {
    timelines.emplace(summary.record, std::move(timeline));
    summaries.push_back(std::move(summary));
  }
  runs.clear();
  for (Summary& summary : merge_siblings(std::move(summaries))) {
    Timeline timeline;
    for (const auto& record :
         summary.merged_records.empty() ? std::vector{summary.record} : summary.merged_records)
      if (auto own = timelines.extract(record)) timeline.add_sibling(std::move(own.mapped()));
    runs.push_back({std::move(summary), std::move(timeline)});
  }
  return runs;
}

bool is_of_record(const exports::JudgedRun& run, const Path& record) {
  return run.summary.record == record.native() ||
         std::ranges::count(run.summary.merged_records, record.native()) > 0;
}

void drop_unusable_outputs(Options& options) {
  if (options.summary && (options.summary->empty() || !clear_summary(options))) options.summary.reset();
  for (const auto& [flag, file] : exports::files_of(options))
    if (!exports::check_output({flag, *file}, options)) file->reset();
}

void export_refusal(const Invocation& invocation, std::string_view command, const Error& error) {
  Options options = exports_of_flags(invocation);
  options.metrics = salvage_options(invocation.flags).metrics;
  drop_unusable_outputs(options);
  exports::Written unheeded;
  exports::write_exports(options, exports::contents_of_error(command, error), unheeded);
}

}  // namespace gputare::cli
