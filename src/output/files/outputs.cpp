#include "output/files/outputs.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "output/formats/document.hpp"

namespace gputare::output {
namespace {

constexpr std::size_t sink_buffer_size = std::size_t{1} << 16U;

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

/// Only trying tells whether a file can be written: access() knows neither sudo's user nor a root-squashing
/// file server.
SystemResult<> try_writing(const Path& file) {
  std::error_code absent;
  if (fs::is_symlink(file, absent) && !fs::exists(file, absent)) return {};
  if (fs::exists(file, absent))
    return UniqueFd{::open(file.c_str(), O_WRONLY | O_CLOEXEC)} ? SystemResult<>{} : last_error();
  // The trial file has another name, since a sibling task may be writing the real one by now.
  const Path trial = file.native() + ".tmp" + std::to_string(::getpid());
  return open_for_output(trial).map([&](const UniqueFd& /*made*/) { ::unlink(trial.c_str()); });
}

void clear_stale(const Output& output) {
  if (!output.file || is_stream(*output.file) || is_step_summary(output)) return;
  const Path file = *output.file;
  std::error_code absent;
  if (place_of(output) != file) {
    // gputare's file stays but is emptied, which tells the next run that the other file is the benchmark's.
    fs::resize_file(beside(file), 0, absent);
    return;
  }
  if (may_replace({output.flag, beside(file)})) clear_output(beside(file));
  clear_output(file);
}

std::vector<Output> list_outputs(const OutputFiles& files) {
  std::vector<Output> outputs;
  outputs.reserve(result_files.size() + files.others.size());
  for (const auto& [flag, member] : result_files) outputs.push_back({flag, files.*member});
  outputs.insert(outputs.end(), files.others.begin(), files.others.end());
  return outputs;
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

void Sink::write(std::string_view text) {
  if (buffer_.size() + text.size() <= sink_buffer_size) {
    buffer_ += text;
  } else if (flush()) {
    state_ = write_all(fd_, text);
  }
}

SystemResult<> Sink::flush() {
  if (state_) state_ = write_all(fd_, buffer_);
  buffer_.clear();
  return state_;
}

Result<> produce_file(const Path& file, const Producer& produce) {
  Result<> produced;
  const auto replaced = replace_file(file, [&](int fd) -> SystemResult<> {
    Sink sink{fd};
    produced = produce(sink);
    return produced ? sink.flush() : tl::make_unexpected(SystemError{ECANCELED});
  });
  // A reader such as head has had enough.
  return !produced || replaced || replaced.error().code == EPIPE ? produced : fail(replaced.error().text());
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

Result<> check_output(const Output& output, const OutputFiles& files) {
  if (!output.file || is_stream(*output.file)) return {};
  for (const Output& input : files.inputs)
    if (are_one_file(output.file, input.file))
      return fail(
          fmt::format("{} and {} name the same file, {}", output.flag, input.flag, output.file->native()),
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

Result<> check_outputs(const OutputFiles& files) {
  std::vector<Output> earlier{{"--record", files.record}};
  for (const Output& output : list_outputs(files)) {
    for (const Output& other : earlier)
      if (are_one_file(output.file, other.file))
        return fail(fmt::format("{} and {} name the same file", other.flag, output.flag),
                    "give each its own");
    if (auto usable = check_output(output, files); !usable) return usable;
    earlier.push_back(output);
  }
  return {};
}

Result<> prepare_outputs(const OutputFiles& files, std::string_view command) {
  if (auto usable = check_outputs(files); !usable) return usable;
  for (const Output& output : {Output{"--summary", files.summary},
                               {"--html", files.html},
                               {"--markdown", files.markdown},
                               {"--junit", files.junit}})
    clear_stale(output);
  // A stream cannot be written over, so it gets only what is final.
  Written written;
  if (files.junit && !is_stream(*files.junit))
    written = write_outputs({.junit = files.junit}, contents_of_error(command, {std::string{unfinished}}));
  for (const Output& output : list_outputs(files)) note_state(output);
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

void Written::add(const Written& more) {
  files.insert(files.end(), more.files.begin(), more.files.end());
  warnings.insert(warnings.end(), more.warnings.begin(), more.warnings.end());
  errors.insert(errors.end(), more.errors.begin(), more.errors.end());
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

Written write_outputs(const OutputFiles& files, const Contents& contents) {
  Written written;
  write_output({"--summary", files.summary}, contents.summary, written);
  if (contents.junit)
    write_output({"--junit", files.junit}, text_of([&] { return to_junit(contents.junit()); }), written);
  if (contents.document && (files.html || files.markdown)) {
    const Document document = contents.document();
    const Output markdown{"--markdown", files.markdown};
    if (!is_step_summary(markdown)) {
      write_output(markdown, text_of([&] { return to_markdown(document); }), written);
    } else if (const auto appended = append_step_summary(markdown, document)) {
      written.files.emplace_back("$GITHUB_STEP_SUMMARY");
    } else {
      written.errors.push_back(appended.error());
    }
    write_output({"--html", files.html}, text_of([&] { return to_html(document); }), written);
  }
  write_output({"--csv", files.csv}, contents.csv, written);
  write_output({"--trace", files.trace}, contents.trace, written);
  return written;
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

}  // namespace gputare::output
