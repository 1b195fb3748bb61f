#include "judge/metrics/json_text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace gputare {
namespace {

constexpr int deepest_nesting = 64;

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
