#include "output/formats/escape.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "base/text.hpp"

namespace gputare::output {
namespace {

struct Escape {
  std::string_view from;
  std::string_view to;
};

std::string with_escapes(std::string_view text, std::span<const Escape> escapes) {
  const std::string plain = printable(text);
  std::string escaped;
  for (std::string_view rest = plain; !rest.empty();) {
    const auto escape =
        std::ranges::find_if(escapes, [&](const Escape& each) { return rest.starts_with(each.from); });
    escaped += escape == escapes.end() ? rest.substr(0, 1) : escape->to;
    rest.remove_prefix(escape == escapes.end() ? 1 : escape->from.size());
  }
  return escaped;
}

/// Whether the character at `at` could start emphasis, a link, a mention, an emoji, a list or a tag.
bool is_markdown_syntax(std::string_view text, std::size_t at) {
  const char c = text[at];
  if (std::string_view{"\\`*_[]<>&|~$#@"}.find(c) != std::string_view::npos) return true;
  const bool ends_word = at + 1 == text.size() || text[at + 1] == ' ';
  if (c == ':') return !ends_word;
  if (c == '-' || c == '+' || c == '=') return at == 0;
  if (c != '.' && c != ')') return false;
  const bool numbers_a_list = ends_word && at > 0 && text.find_first_not_of("0123456789") == at;
  return numbers_a_list || (at >= 3 && lower_case(text.substr(at - 3, 3)) == "www");
}

}  // namespace

std::string xml_text(std::string_view text) {
  // XML 1.0 cannot hold control characters even as references, nor U+FFFE and U+FFFF.
  static constexpr auto escapes = std::to_array<Escape>({{"&", "&amp;"},
                                                         {"<", "&lt;"},
                                                         {">", "&gt;"},
                                                         {"\"", "&quot;"},
                                                         {"\xef\xbf\xbe", "\\ufffe"},
                                                         {"\xef\xbf\xbf", "\\uffff"}});
  return with_escapes(text, escapes);
}

std::string markdown_text(std::string_view text) {
  const std::string plain = printable(trim(text));
  std::string escaped;
  for (std::size_t at = 0; at < plain.size(); ++at) {
    if (is_markdown_syntax(plain, at)) escaped += '\\';
    escaped += plain[at];
  }
  return escaped;
}

std::string shortened(std::string_view text, std::size_t most) {
  if (text.size() <= most) return std::string{text};
  while (most > 0 && continues_a_character(text[most])) --most;
  return std::string{text.substr(0, most)} + "...";
}

}  // namespace gputare::output
