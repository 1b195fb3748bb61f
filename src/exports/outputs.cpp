#include "exports/outputs.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "exports/html.hpp"
#include "exports/markdown.hpp"
#include "record/reader.hpp"

namespace gputare::exports {
namespace {

namespace fs = std::filesystem;

/// Other commands of the same step write there too.
bool is_step_summary(const Output& output) {
  const auto shared = environment_variable("GITHUB_STEP_SUMMARY");
  return output.flag == "--markdown" && shared && are_one_file(output.file, Path{*shared});
}

tl::unexpected<Error> unwritable(const Output& output, const Error& cause) {
  return fail(
      fmt::format("cannot write {}: {}", output.file.value_or("").native(), cause.what),
      cause.next_step.empty() ? fmt::format("name another file with {}", output.flag) : cause.next_step);
}

/// Only trying tells: access() knows neither sudo's user nor a root-squashing file server.
SystemResult<> try_writing(const Path& file) {
  std::error_code absent;
  if (fs::is_symlink(file, absent) && !fs::exists(file, absent)) return {};
  if (fs::exists(file, absent))
    return UniqueFd{::open(file.c_str(), O_WRONLY | O_CLOEXEC)} ? SystemResult<>{} : last_error();
  return open_for_output(file).map([&](const UniqueFd& /*made*/) { ::unlink(file.c_str()); });
}

Result<> check_output(const Output& output, std::span<const Output> earlier) {
  if (!output.file || is_stream(*output.file)) return {};
  for (const Output& other : earlier)
    if (are_one_file(output.file, other.file))
      return fail(fmt::format("{} and {} name the same file", other.flag, output.flag), "give each its own");
  if (auto harmless = check_not_a_program(output.flag, output.file); !harmless) return harmless;
  if (read_record_header(*output.file))
    return fail(fmt::format("{} would overwrite the record {}", output.flag, output.file->native()),
                fmt::format("give {} a file of its own, and name the record after it", output.flag));
  const auto writable = try_writing(*output.file);
  return writable ? Result<>{} : unwritable(output, {writable.error().text()});
}

Producer text_of(std::function<std::string()> make) {
  return [make = std::move(make)](Sink& sink) {
    sink.write(make());
    return Result<>{};
  };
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

std::vector<Output> outputs_of(const Options& options) {
  return {{"--html", options.exports.html},
          {"--markdown", options.exports.markdown},
          {"--junit", options.exports.junit},
          {"--csv", options.exports.csv},
          {"--trace", options.exports.trace}};
}

bool are_one_file(const std::optional<Path>& a, const std::optional<Path>& b) {
  if (!a || !b || is_stream(*a)) return false;
  std::error_code unresolved;
  if (fs::equivalent(*a, *b, unresolved)) return true;
  const auto resolve = [&](const Path& path) {
    return fs::weakly_canonical(fs::absolute(path, unresolved), unresolved);
  };
  return resolve(*a) == resolve(*b) && !unresolved;
}

Result<> check_not_a_program(std::string_view flag, const std::optional<Path>& file) {
  const auto start = file && !is_stream(*file) ? read_file(*file, 4).value_or("") : "";
  if (!start.starts_with("#!") && start != "\177ELF") return {};
  return fail(fmt::format("{} would overwrite the program {}", flag, file->native()), "name another file");
}

Result<> check_outputs(const Options& options, std::span<const Output> others) {
  auto outputs = outputs_of(options);
  outputs.insert(outputs.end(), others.begin(), others.end());
  std::vector<Output> earlier{{"--record", options.record}, {"--summary", options.summary}};
  for (const Output& output : outputs) {
    if (auto usable = check_output(output, earlier); !usable) return usable;
    earlier.push_back(output);
  }
  return {};
}

Result<> prepare_outputs(const Options& options, std::string_view command, std::span<const Output> others) {
  if (auto usable = check_outputs(options, others); !usable) return usable;
  for (const Output& output :
       {Output{"--html", options.exports.html}, {"--markdown", options.exports.markdown}}) {
    if (!output.file || is_stream(*output.file) || is_step_summary(output)) continue;
    std::error_code stays;
    if (fs::is_symlink(*output.file, stays) || !fs::remove(*output.file, stays))
      fs::resize_file(*output.file, 0, stays);
  }
  // A stream cannot be written over, so it gets only what is final.
  if (!options.exports.junit || is_stream(*options.exports.junit)) return {};
  const auto errors =
      write_exports(options, {.junit = contents_of_error(command, {"gputare did not finish"}).junit});
  return errors.empty() ? Result<>{} : fail(errors.front());
}

Result<> write_output(const Output& output, const Producer& produce) {
  if (!output.file || !produce) return {};
  // The run may have put something there since the first look.
  if (auto usable = check_output(output, {}); !usable) return usable;
  const auto written = produce_file(*output.file, produce);
  return written ? written : unwritable(output, written.error());
}

std::vector<Error> write_exports(const Options& options, const Contents& contents) {
  std::vector<Error> errors;
  const auto note = [&](const Result<>& written) {
    if (!written) errors.push_back(written.error());
  };
  if (contents.junit)
    note(write_output({"--junit", options.exports.junit},
                      text_of([&] { return to_junit(contents.junit()); })));
  if (contents.document && (options.exports.html || options.exports.markdown)) {
    const Document document = contents.document();
    const Output markdown{"--markdown", options.exports.markdown};
    note(is_step_summary(markdown) ? append_step_summary(markdown, document)
                                   : write_output(markdown, text_of([&] { return to_markdown(document); })));
    note(write_output({"--html", options.exports.html}, text_of([&] { return to_html(document); })));
  }
  note(write_output({"--csv", options.exports.csv}, contents.csv));
  note(write_output({"--trace", options.exports.trace}, contents.trace));
  return errors;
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
