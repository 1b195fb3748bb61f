#include "record/codec/reader.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/os/line_reader.hpp"
#include "base/os/link.hpp"
#include "base/text.hpp"
#include "record/codec/codec.hpp"
#include "record/codec/privacy.hpp"

namespace gputare {
namespace {

constexpr const char* what_a_record_is =
    "give the record that this or an older gputare run wrote (--record), and not its summary";

Result<> parse(LineReader& lines, RecordParser& parser) {
  while (true) {
    const auto line = lines.next();
    if (!line && line.error().code == EMSGSIZE) {
      return fail(
          fmt::format("line {} is longer than {} MiB", parser.lines_taken() + 1, Link::longest_line >> 20U),
          what_a_record_is);
    }
    if (!line) return fail(line.error().text(), what_a_record_is);
    if (auto taken = parser.take(*line ? **line : lines.rest()); !taken) return taken;
    if (!*line) return parser.finish();
  }
}

}  // namespace

Result<> RecordParser::take(std::string_view line) {
  ++number_;
  if (line.ends_with('\n')) line.remove_suffix(1);
  if (trim(line).empty()) return {};
  if (damage_) return fail(*damage_);
  auto event = decode_event(line);
  if (!started_ && !(event && *event && std::holds_alternative<RunStarted>((*event)->body))) {
    const auto why = event ? "it is not a \"run\" event" : event.error().what;
    return fail(fmt::format("line {} does not start a record: {}", number_, why), what_a_record_is);
  }
  if (started_ && event && *event && std::holds_alternative<RunStarted>((*event)->body))
    return fail(fmt::format("a second run starts at line {}", number_), "keep each run in a file of its own");
  started_ = true;
  if (!event) {
    // A damaged line is an error only if more lines follow it.
    damage_ = Error{fmt::format("line {} is damaged: {}", number_, event.error().what),
                    fmt::format("to judge the part before it: head -n {} FILE > start.jsonl", number_ - 1)};
  } else if (*event) {
    if (const auto* const header = std::get_if<RunStarted>(&(*event)->body))
      has_whole_commands_ = !header->policy.uid;
    if (has_whole_commands_) hide_stored_arguments(**event);
    visit_(**event);
  }
  return {};
}

Result<> RecordParser::finish() const {
  return started_ ? Result<>{} : fail("it is empty", what_a_record_is);
}

Result<> read_record(const Path& file, const OnEvent& visit) {
  const auto action = "read the record " + file.native();
  UniqueFd fd{::open(file.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!fd) return failed_to(action, {last_error().value().text(), what_a_record_is});
  LineReader lines{std::move(fd), Link::longest_line};
  RecordParser parser{visit};
  if (const auto parsed = parse(lines, parser); !parsed) return failed_to(action, parsed.error());
  return {};
}

bool is_only_a_record(const Path& file) {
  if (!read_record_header(file)) return false;
  const UniqueFd fd{::open(file.c_str(), O_RDONLY | O_CLOEXEC)};
  constexpr off_t tail_size = 16384;
  std::string tail(tail_size, '\0');
  const off_t from = std::max<off_t>(::lseek(fd.get(), 0, SEEK_END) - tail_size, 0);
  tail.resize(
      static_cast<std::size_t>(std::max<ssize_t>(::pread(fd.get(), tail.data(), tail.size(), from), 0)));
  // The first piece may be a part of a line, and the last a line that was cut off.
  const auto lines = split(tail, '\n');
  return lines.size() < 3 ||
         std::all_of(
             lines.begin() + 1, lines.end() - 1,
             [](std::string_view line) { return trim(line).empty() || line.starts_with(R"({"event")"); });
}

std::optional<RunStarted> read_record_header(const Path& file) {
  LineReader lines{UniqueFd{::open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)}, Link::longest_line};
  const auto line = lines.next();
  if (!line || !*line) return std::nullopt;
  const auto event = decode_event(**line);
  const auto* const header = event && *event ? std::get_if<RunStarted>(&(*event)->body) : nullptr;
  return header != nullptr ? std::optional{*header} : std::nullopt;
}

}  // namespace gputare
