#include "fuzz/mutator.hpp"

#include <algorithm>
#include <array>
#include <cctype>

namespace gputare::fuzz {
namespace {

constexpr auto edge_numbers = std::to_array<std::string_view>({"0",
                                                               "-1",
                                                               "1",
                                                               "0.5",
                                                               "255",
                                                               "1000",
                                                               "65535",
                                                               "2147483647",
                                                               "-2147483648",
                                                               "4294967295",
                                                               "4294967296",
                                                               "9007199254740991",
                                                               "9223372036854775807",
                                                               "-9223372036854775808",
                                                               "18446744073709551615",
                                                               "1e-320",
                                                               "1e-9",
                                                               "1e19",
                                                               "-1e19",
                                                               "1e308",
                                                               "-1e308",
                                                               "nan",
                                                               "inf"});

constexpr auto edge_values =
    std::to_array<std::string_view>({"null", "true", "false", "[]", "{}", R"("")", R"("failed")",
                                     R"("device-lost")", R"("\u001b[2J\r\u202e")", R"("../{}%s'<")"});

bool in_number(char c) { return std::isdigit(static_cast<unsigned char>(c)) != 0 || c == '.'; }
bool in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-'; }
bool in_line(char c) { return c != '\n'; }

/// The length of the JSON value that `text` starts with, roughly.
std::size_t value_length(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == '[' || c == '{') ++depth;
    const bool closes = c == ']' || c == '}';
    if ((closes || c == ',') && depth == 0) return at;
    if (closes) --depth;
  }
  return text.size();
}

std::size_t place_of(std::string_view piece, const std::string& text) {
  return static_cast<std::size_t>(piece.data() - text.data());
}

void replace_piece(std::string& text, std::string_view piece, std::string_view with) {
  text.replace(place_of(piece, text), piece.size(), std::string{with});
}

}  // namespace

Mutator::Mutator(const Target& target)
    : seeds_(target.seeds()), words_(target.words.begin(), target.words.end()) {}

std::string_view Mutator::some_run(std::string_view text, bool (*belongs)(char)) {
  std::size_t start = below(text.size());
  while (start < text.size() && !belongs(text[start])) ++start;
  while (start > 0 && belongs(text[start - 1])) --start;
  std::size_t end = start;
  while (end < text.size() && belongs(text[end])) ++end;
  return text.substr(start, end - start);
}

std::string_view Mutator::some_value(std::string_view text) {
  const auto key_end = text.find("\":", below(text.size()));
  if (key_end == std::string_view::npos) return some_run(text, in_word);
  text.remove_prefix(key_end + 2);
  return text.substr(0, value_length(text));
}

std::string Mutator::some_number(std::string_view text) {
  switch (below(4)) {
    case 0: return std::string{some_run(text, in_number)};
    case 1: return std::to_string(below(std::size_t{2} << below(30)));
    default: return std::string{pick(edge_numbers)};
  }
}

void Mutator::mutate(std::string& text) {
  const std::string_view seed = pick(seeds_);
  const std::string_view word = words_.empty() || below(3) == 0 ? some_run(seed, in_word) : pick(words_);
  const std::string number = some_number(text);
  const std::string byte(1, static_cast<char>(below(256)));
  const std::size_t at = below(text.size() + 1);
  const auto add_line = [&](std::string_view line) {
    text.insert(place_of(some_run(text, in_line), text), std::string{line} + '\n');
  };
  switch (below(14)) {
    case 0: text.replace(at, 1, byte); break;
    case 1: text.erase(at, 1 + below(8)); break;
    case 2: text.insert(at, word); break;
    case 3: replace_piece(text, some_run(text, in_word), word); break;
    case 4: replace_piece(text, some_run(text, in_line), ""); break;
    case 5: add_line(some_run(text, in_line)); break;
    case 6: add_line(some_run(seed, in_line)); break;
    case 7: replace_piece(text, some_value(text), some_value(seed)); break;
    case 8:
    case 9: replace_piece(text, some_value(text), pick(edge_values)); break;
    default: replace_piece(text, some_run(text, in_number), number);
  }
}

std::string Mutator::generate() {
  std::string text{below(16) == 0 ? "" : pick(seeds_)};
  for (std::size_t changes = 1 + below(text.empty() ? 16 : 4); changes > 0; --changes) mutate(text);
  return text;
}

}  // namespace gputare::fuzz
