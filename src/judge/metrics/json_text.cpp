#include "judge/metrics/json_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "base/text.hpp"

namespace gputare {
namespace {

constexpr int deepest_nesting = 64;

// Outside ASCII a character can stand only in a string, where JSON has an escape for each UTF-16 unit.
void append_unit(std::string& text, unsigned unit) {
  if (unit < 0x80) {
    text += static_cast<char>(unit);
  } else {
    fmt::format_to(std::back_inserter(text), "\\u{:04x}", unit);
  }
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    const unsigned first = static_cast<unsigned char>(bytes[at]);
    const unsigned second = static_cast<unsigned char>(bytes[at + 1]);
    const unsigned unit = big_endian ? first << 8U | second : second << 8U | first;
    if (unit != 0xFEFF) append_unit(text, unit);
  }
  return text;
}

/// A string, a bare word, or one other character.
std::string_view first_token(std::string_view text) {
  if (!text.starts_with('"'))
    return text.substr(0, std::max<std::size_t>(text.find_first_of("\"{}[],: \t\r\n"), 1));
  std::size_t at = 1;
  while (at < text.size() && text[at] != '"' && text[at] != '\n') at += text[at] == '\\' ? 2 : 1;
  return text.substr(0, at + 1);
}

bool is_not_finite(std::string_view word) {
  if (word.size() < 3 || word.size() > 9) return false;
  const auto name = lower_case(word.substr(word.starts_with('-') || word.starts_with('+') ? 1 : 0));
  return name == "nan" || name == "inf" || name == "infinity";
}

}  // namespace

std::string decode_json_text(std::string_view bytes) {
  if (const auto text = without_byte_order_mark(bytes); text.size() < bytes.size()) return std::string{text};
  if (bytes.size() < 2) return std::string{bytes};
  if (bytes.starts_with("\xFF\xFE") || bytes[1] == '\0') return from_utf16(bytes, false);
  if (bytes.starts_with("\xFE\xFF") || bytes[0] == '\0') return from_utf16(bytes, true);
  return std::string{bytes};
}

std::string latin1_as_json_text(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) append_unit(text, static_cast<unsigned char>(byte));
  return text;
}

Result<std::string> last_json_value(std::string_view text) {
  std::string value;
  std::size_t earlier_lines = 0;
  int depth = 0;
  while (!text.empty()) {
    const auto token = first_token(text);
    text.remove_prefix(token.size());
    if (token == "{" || token == "[") {
      if (depth == 0) {
        earlier_lines += static_cast<std::size_t>(std::ranges::count(value, '\n'));
        value.clear();
      }
      if (++depth > deepest_nesting)
        return fail(fmt::format("it is nested more than {} deep", deepest_nesting));
    } else if (token == "}" || token == "]") {
      --depth;
    }
    if (is_not_finite(token)) {
      value += fmt::format("\"{}\"", token);
    } else {
      value += token;
    }
  }
  return value.insert(0, earlier_lines, '\n');
}

}  // namespace gputare
