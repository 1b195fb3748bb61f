#include "commands/history/json_cursor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "judge/metrics/document.hpp"

namespace gputare::history {
namespace {

bool is_a_blank(char byte) { return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t'; }

bool ends_a_word(char byte) {
  return is_a_blank(byte) || byte == '\0' || byte == ',' || byte == '}' || byte == ']';
}

}  // namespace

char JsonCursor::peek() {
  const char* const text = text_.data();
  const std::size_t size = text_.size();
  std::size_t at = at_;
  while (at < size && is_a_blank(text[at])) ++at;
  at_ = at;
  return at < size ? text[at] : '\0';
}

bool JsonCursor::take(char wanted) {
  const bool is_there = peek() == wanted;
  if (is_there) ++at_;
  return is_there;
}

void JsonCursor::expect(char wanted) {
  if (!take(wanted)) give_up(fmt::format("'{}'", wanted));
}

void JsonCursor::give_up(std::string_view expected) const {
  if (at_ >= text_.size()) throw Damage{"its JSON is cut short"};
  throw Damage{fmt::format("its JSON is damaged, where {} should come", expected)};
}

bool JsonCursor::skip_string() {
  expect('"');
  const char* const text = text_.data();
  const std::size_t size = text_.size();
  bool has_escapes = false;
  std::size_t at = at_;
  for (; at < size && text[at] != '"' && text[at] != '\n'; ++at) {
    if (text[at] != '\\') continue;
    has_escapes = true;
    ++at;
  }
  at_ = std::min(at, size);
  if (at >= size || text[at] != '"') give_up("the end of a string");
  ++at_;
  return has_escapes;
}

std::string_view JsonCursor::string(std::string& unescaped) {
  peek();
  const std::size_t start = at_;
  if (!skip_string()) return text_.substr(start + 1, at_ - start - 2);
  const auto parsed = Document::parse(text_.substr(start, at_ - start), nullptr, false);
  if (!parsed.is_string()) give_up("a valid string");
  return unescaped = parsed.get<std::string>();
}

std::string_view JsonCursor::skip() {
  const char first = peek();
  const std::size_t start = at_;
  if (first == '"') {
    skip_string();
  } else if (first == '{' || first == '[') {
    std::size_t depth = 0;
    do {
      const char byte = peek();
      if (at_ == text_.size()) give_up("the end of a list");
      if (byte == '"') {
        skip_string();
        continue;
      }
      if (byte == '{' || byte == '[') ++depth;
      if (byte == '}' || byte == ']') --depth;
      ++at_;
    } while (depth > 0);
  } else {
    const char* const text = text_.data();
    while (at_ < text_.size() && !ends_a_word(text[at_])) ++at_;
    if (at_ == start) give_up("a value");
  }
  return text_.substr(start, at_ - start);
}

std::string JsonCursor::text() {
  std::string unescaped;
  if (peek() == '"') return std::string{string(unescaped)};
  skip();
  return "";
}

std::optional<double> JsonCursor::number() {
  const std::string_view word = skip();
  double value = 0;
  const auto [stop, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error != std::errc{} || stop != word.data() + word.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::optional<bool> JsonCursor::truth() {
  const std::string_view word = skip();
  return word == "true" || word == "false" ? std::optional{word == "true"} : std::nullopt;
}

}  // namespace gputare::history
