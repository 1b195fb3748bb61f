#include "output/exports/outputs.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "output/exports/html.hpp"
#include "output/exports/markdown.hpp"

namespace gputare::exports {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view unfinished = "gputare did not finish";

tl::unexpected<Error> unwritable(const Output& output, const Error& cause) {
  return fail(
      fmt::format("cannot write {}{}: {}",
                  output.flag == "--summary" || output.flag == "--record"
                      ? fmt::format("the {} ", output.flag.substr(2))
                      : "",
                  output.file.value_or("").native(), cause.what),
      cause.next_step.empty() ? fmt::format("name another file with {}", output.flag) : cause.next_step);
}

/// Only trying tells: access() knows neither sudo's user nor a root-squashing file server.
SystemResult<> try_writing(const Path& file) {
  std::error_code absent;
  if (fs::is_symlink(file, absent) && !fs::exists(file, absent)) return {};
  if (fs::exists(file, absent))
    return UniqueFd{::open(file.c_str(), O_WRONLY | O_CLOEXEC)} ? SystemResult<>{} : last_error();
  // Under another name, since a sibling task may be writing this one by now.
  const Path trial = file.native() + ".tmp" + std::to_string(::getpid());
  return open_for_output(trial).map([&](const UniqueFd& /*made*/) { ::unlink(trial.c_str()); });
}

/// The flag that reads it.
std::optional<std::string_view> reader_of(const Path& file, const Options& options) {
  for (const MetricSpec& spec : options.metrics.specs)
    if (are_one_file(file, spec.file)) return "--metric";
  const auto window = parse_window(options.policy.part.window.value_or(""));
  return window && are_one_file(file, window->file) ? std::optional<std::string_view>{"--window"}
                                                    : std::nullopt;
}

Result<> append_step_summary(const Output& output, const Document& document) {
  const Path file = output.file.value_or("");
  const UniqueFd fd{::open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)};
  if (!fd) return unwritable(output, {last_error().value().text()});
  const auto used = static_cast<std::size_t>(std::max<off_t>(::lseek(fd.get(), 0, SEEK_END), 0));
  const std::string gap = used > 0 ? "\n\n" : "";
  const std::string text =
      to_markdown(document, most_markdown_bytes - std::min(most_markdown_bytes, used + gap.size()));
  if (text.empty())
    return unwritable(output, {"the step's summary is full, and GitHub drops one that is over 1 MiB",
                               "give gputare a step of its own"});
  const auto written = write_all(fd.get(), gap + text);
  return written ? Result<>{} : unwritable(output, {written.error().text()});
}

}  // namespace

std::vector<std::pair<std::string_view, std::optional<Path>*>> files_of(Options& options) {
  return {{"--summary", &options.summary},           {"--html", &options.exports.html},
          {"--markdown", &options.exports.markdown}, {"--junit", &options.exports.junit},
          {"--csv", &options.exports.csv},           {"--trace", &options.exports.trace}};
}

std::vector<Output> results_of(const Options& options) {
  Options copy = options;
  std::vector<Output> outputs;
  for (const auto& [flag, file] : files_of(copy)) outputs.push_back({flag, *file});
  return outputs;
}

std::vector<Output> outputs_of(const Options& options) {
  auto outputs = results_of(options);
  outputs.erase(outputs.begin());
  return outputs;
}

Path resolved(const Path& file) {
  std::error_code unresolved;
  const Path path = fs::weakly_canonical(fs::absolute(file, unresolved), unresolved);
  return unresolved ? file : path;
}

bool are_one_file(const std::optional<Path>& a, const std::optional<Path>& b) {
  std::error_code absent;
  return a && b && !is_stream(*a) && (fs::equivalent(*a, *b, absent) || resolved(*a) == resolved(*b));
}

bool is_step_summary(const Output& output) {
  const auto shared = environment_variable("GITHUB_STEP_SUMMARY");
  return output.flag == "--markdown" && shared && are_one_file(output.file, Path{*shared});
}

Result<> check_output(const Output& output, const Options& options) {
  if (!output.file || is_stream(*output.file)) return {};
  if (const auto reader = reader_of(*output.file, options))
    return fail(fmt::format("{} and {} name the same file, {}", output.flag, *reader, output.file->native()),
                fmt::format("the command writes that one, so give {} another", output.flag));
  if (!is_step_summary(output) &&
      (are_one_file(output.file, Path{"/dev/stdout"}) || are_one_file(output.file, Path{"/dev/stderr"})))
    return fail(fmt::format("{} would overwrite {}, to which the output is redirected", output.flag,
                            output.file->native()),
                fmt::format("name another file, or write {} /dev/stdout", output.flag));
  if (auto ours = is_step_summary(output) ? Result<>{} : check_replaceable(output); !ours) return ours;
  const auto writable = try_writing(is_step_summary(output) ? *output.file : place_of(output));
  return writable ? Result<>{} : unwritable(output, {writable.error().text()});
}

Result<> check_outputs(const Options& options, std::span<const Output> others) {
  auto outputs = outputs_of(options);
  outputs.insert(outputs.end(), others.begin(), others.end());
  std::vector<Output> earlier{{"--record", options.record}, {"--summary", options.summary}};
  for (const Output& output : outputs) {
    for (const Output& other : earlier)
      if (are_one_file(output.file, other.file))
        return fail(fmt::format("{} and {} name the same file", other.flag, output.flag),
                    "give each its own");
    if (auto usable = check_output(output, options); !usable) return usable;
    earlier.push_back(output);
  }
  return {};
}

void clear_stale(const Output& output) {
  if (!output.file || is_stream(*output.file) || is_step_summary(output)) return;
  const Path file = *output.file;
  std::error_code absent;
  if (place_of(output) != file) {
    // It stays as an empty file, which tells the next run that the other is the command's.
    fs::resize_file(beside(file), 0, absent);
    return;
  }
  if (may_replace({output.flag, beside(file)})) clear_output(beside(file));
  clear_output(file);
}

Result<> prepare_outputs(const Options& options, std::string_view command, std::span<const Output> others) {
  if (auto usable = check_outputs(options, others); !usable) return usable;
  const Output junit{"--junit", options.exports.junit};
  for (const Output& output :
       {{"--html", options.exports.html}, {"--markdown", options.exports.markdown}, junit})
    clear_stale(output);
  // A stream cannot be written over, so it gets only what is final.
  Written written;
  if (junit.file && !is_stream(*junit.file))
    write_exports(options, {.junit = contents_of_error(command, {std::string{unfinished}}).junit}, written);
  for (const Output& output : outputs_of(options)) note_state(output);
  for (const Output& output : others) note_state(output);
  return written.errors.empty() ? Result<>{} : fail(written.errors.front());
}

bool has_a_result(const Output& output) {
  const std::string text = read_file(place_of(output), 4096).value_or("");
  return !text.empty() && text.find(unfinished) == std::string::npos;
}

Producer text_of(std::function<std::string()> make) {
  return [make = std::move(make)](Sink& sink) {
    sink.write(make());
    return Result<>{};
  };
}

void write_output(const Output& output, const Producer& produce, Written& written) {
  if (!output.file || !produce) return;
  const Output placed{output.flag, place_of(output)};
  const Path file = placed.file.value_or("");
  const auto done =
      may_replace(placed) ? produce_file(file, produce) : fail("another program has written it");
  if (!done) return written.errors.push_back(unwritable(placed, done.error()).value());
  if (file != *output.file)
    written.warnings.push_back({fmt::format("the command writes {}, so {} went to {}", output.file->native(),
                                            output.flag, file.native())});
  if (!is_stream(file) && output.flag != "--summary") written.files.push_back(file);
}

void write_exports(const Options& options, const Contents& contents, Written& written) {
  if (contents.junit)
    write_output({"--junit", options.exports.junit}, text_of([&] { return to_junit(contents.junit()); }),
                 written);
  if (contents.document && (options.exports.html || options.exports.markdown)) {
    const Document document = contents.document();
    const Output markdown{"--markdown", options.exports.markdown};
    if (!is_step_summary(markdown)) {
      write_output(markdown, text_of([&] { return to_markdown(document); }), written);
    } else if (const auto appended = append_step_summary(markdown, document)) {
      written.files.emplace_back("$GITHUB_STEP_SUMMARY");
    } else {
      written.errors.push_back(appended.error());
    }
    write_output({"--html", options.exports.html}, text_of([&] { return to_html(document); }), written);
  }
  write_output({"--csv", options.exports.csv}, contents.csv, written);
  write_output({"--trace", options.exports.trace}, contents.trace, written);
}

Contents contents_of_error(std::string_view command, const Error& error) {
  const std::string title = fmt::format("gputare {}", command);
  return {.document =
              [title, error] {
                Document document{title, "No result", Tone::bad, "gputare could not do its job."};
                document.blocks.emplace_back(Paragraph{error.what, Tone::bad, error.next_step});
                return document;
              },
          .junit = [title, suite = suite_of_error(std::string{command},
                                                  error)] { return TestReport{title, 0s, {suite}}; }};
}

}  // namespace gputare::exports
