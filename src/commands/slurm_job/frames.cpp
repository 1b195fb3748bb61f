#include "commands/slurm_job/frames.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace gputare {
namespace {

std::string_view take_word(std::string_view& line) {
  const auto word = line.substr(0, line.find(' '));
  line.remove_prefix(std::min(word.size() + 1, line.size()));
  return word;
}

}  // namespace

std::optional<Frame> parse_frame(std::string_view line) {
  if (!line.starts_with('@')) return std::nullopt;
  const auto node = take_word(line).substr(1);
  const auto sequence = parse_integer<std::uint64_t>(take_word(line));
  const auto mark = take_word(line);
  if (!sequence || (mark != "+" && mark != ".")) return std::nullopt;
  return Frame{node, *sequence, mark == "+", line};
}

std::string FrameWriter::cut(std::string_view message) {
  std::string lines;
  do {
    const auto head = fmt::format("@{} {} ", node_, sequence_++);
    const auto part = message.substr(0, longest_frame - head.size() - std::string_view{"+ \n"}.size());
    message.remove_prefix(part.size());
    lines.append(head).append(message.empty() ? ". " : "+ ").append(part).push_back('\n');
  } while (!message.empty());
  return lines;
}

FrameReader::Progress FrameReader::take(const Frame& frame) {
  const bool gap = std::exchange(expected_, frame.sequence + 1) != frame.sequence ||
                   begun_.size() + frame.part.size() > longest_message;
  if (gap) begun_.clear();
  begun_ += frame.part;
  if (frame.more) return {gap};
  return {gap, std::exchange(begun_, {})};
}

}  // namespace gputare
