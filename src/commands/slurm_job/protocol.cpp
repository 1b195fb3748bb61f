#include "commands/slurm_job/protocol.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/json_limits.hpp"
#include "base/overloaded.hpp"
#include "base/text.hpp"
#include "record/codec/codec.hpp"
#include "record/codec/json_reader.hpp"
#include "record/codec/json_writer.hpp"

namespace gputare {
namespace {

std::string_view take_word(std::string_view& line) {
  const auto word = line.substr(0, line.find(' '));
  line.remove_prefix(std::min(word.size() + 1, line.size()));
  return word;
}

}  // namespace

void fields(auto& f, TypedOptions& x) {
  f("config_file", x.config_file);
  f("config_text", x.config_text);
  f("flags", x.flags);
}

void fields(auto& f, RunnerConfig& x) {
  f("mission", x.mode);
  f("subcommand", x.subcommand);
  f("typed", x.typed);
  f("header", x.header);
  f("nodes", x.nodes);
  f("copy", x.copy);
  f("has_command", x.has_command);
}

void fields(auto& f, Order& x) {
  f("order", x.verb);
  f("id", x.id);
  f("waited_seconds", x.waited);
  f("command", x.command);
  f("so_far", x.so_far);
}

void fields(auto& f, Greeting& x) { f("greeting", x.pid); }

void fields(auto& f, Pong& x) {
  f("pong", x.id);
  f("clock_us", x.clock);
}

void fields(auto& f, NodeOutput& x) {
  f("exit_code", x.exit_code);
  f("out", x.out);
  f("err", x.err);
}

void fields(auto& f, Answer& x) {
  f("answer", x.id);
  f("error", x.error);
  f("gate", x.gate);
  f("output", x.output);
}

void fields(auto& f, Obstacles& x) {
  f("obstacles", x.lines);
  f("fingerprint", x.fingerprint);
}

void fields(auto& f, Notice& x) { f("notice", x.text); }

void fields(auto& f, Onlookers& x) { f("onlookers", x.are_there); }

void fields(auto& f, View& x) { f("view", x.encoded); }

void fields(auto& f, Farewell& x) { f("farewell", x.reason); }

namespace {

template <class T>
std::optional<T> from_line(std::string_view text) {
  if (!check_json_limits(text)) return std::nullopt;
  try {
    return json::read_new<T>(json::Json::parse(text, nullptr, false));
  } catch (const json::Malformed&) {
    return std::nullopt;
  }
}

}  // namespace

std::string encode_runner_config(const RunnerConfig& config) { return json::to_line(config); }

std::string encode_order(const Order& order) { return json::to_line(order); }

std::string encode_report(const Report& report) {
  return std::visit(Overloaded{[](const Event& event) { return encode(event); },
                               [](const auto& other) { return json::to_line(other); }},
                    report);
}

std::optional<RunnerConfig> decode_runner_config(std::string_view text) {
  return from_line<RunnerConfig>(text);
}

std::optional<Order> decode_order(std::string_view text) { return from_line<Order>(text); }

// The first key tells the kind, so that nothing is parsed twice.
std::optional<Report> decode_report(std::string_view text) {
  const auto is = [&](std::string_view key) {
    return text.starts_with("{\"") && text.substr(2).starts_with(key);
  };
  if (is("event")) return decode_event(text).value_or(std::nullopt);
  if (is("pong")) return from_line<Pong>(text);
  if (is("answer")) return from_line<Answer>(text);
  if (is("obstacles")) return from_line<Obstacles>(text);
  if (is("notice")) return from_line<Notice>(text);
  if (is("view")) return from_line<View>(text);
  if (is("onlookers")) return from_line<Onlookers>(text);
  if (is("greeting")) return from_line<Greeting>(text);
  if (is("farewell")) return from_line<Farewell>(text);
  return std::nullopt;
}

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
