#include "record/logs/cells.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>

#include "base/names.hpp"
#include "base/text.hpp"

namespace gputare::logs {
namespace {

constexpr bool is_blank(char letter) { return static_cast<unsigned char>(letter) <= ' '; }
constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// The closing quote, or the bracket that ends one of amd-smi's lists, which may hold separators.
const char* end_of_enclosure(const char* start, const char* end) {
  const char closer = *start == '"' ? '"' : ']';
  const char* found = std::find(start + 1, end, closer);
  while (closer == '"' && end - found > 1 && found[1] == '"') found = std::find(found + 2, end, closer);
  return found == end ? start : found;
}

std::string_view bare_cell(const char* first, const char* last) {
  while (last != first && is_blank(last[-1])) --last;
  if (last - first < 2 || *first != '"' || last[-1] != '"') return {first, last};
  return trim({first + 1, last - 1});
}

void split_at_blanks(const char* at, const char* end, std::vector<std::string_view>& cells) {
  while ((at = std::find_if_not(at, end, is_blank)) != end) {
    const char* const first = at;
    while (at != end && !is_blank(*at)) ++at;
    cells.emplace_back(first, at);
  }
}

}  // namespace

void split_cells(std::string_view line, char separator, std::vector<std::string_view>& cells) {
  cells.clear();
  const char* at = line.data();
  const char* const end = at + line.size();
  if (separator == blanks) return split_at_blanks(at, end, cells);
  while (true) {
    while (at != end && *at == ' ') ++at;
    const char* const first = at;
    if (at != end && (*at == '"' || *at == '[')) at = end_of_enclosure(at, end);
    at += std::min(std::string_view{at, end}.find(separator), static_cast<std::size_t>(end - at));
    cells.push_back(bare_cell(first, at));
    if (at == end) return;
    ++at;
  }
}

std::optional<Number> leading_number(std::string_view cell, bool decimal_comma) {
  const char* at = cell.data();
  const char* const end = at + cell.size();
  if (at == end || !is_digit(*at)) return std::nullopt;
  // Short decimals are exact this way, and several times as quick as by from_chars.
  std::int64_t digits = 0;
  double scale = 1;
  const char* const limit = at + std::min<std::size_t>(cell.size(), 15);
  for (; at != limit && is_digit(*at); ++at) digits = digits * 10 + (*at - '0');
  // A comma before three digits may as well part the thousands.
  const auto is_decimal_comma = [&] {
    return decimal_comma && *at == ',' && std::find_if_not(at + 1, end, is_digit) - at != 4;
  };
  if (at != limit && (*at == '.' || is_decimal_comma()))
    for (++at; at != limit && is_digit(*at); ++at, scale *= 10) digits = digits * 10 + (*at - '0');
  auto value = static_cast<double>(digits);
  if (scale > 1) value /= scale;
  if (at != end && (at == limit || *at == 'e' || *at == 'E')) {
    const auto [stop, error] = std::from_chars(cell.data(), end, value);
    if (error != std::errc{}) return std::nullopt;
    at = stop;
  }
  while (at != end && *at == ' ') ++at;
  return Number{value, {at, end}};
}

bool equals_in_any_case(std::string_view text, std::string_view lower) {
  return std::ranges::equal(text, lower, [](char letter, char small) {
    return (letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter) == small;
  });
}

std::optional<Missing> said_to_be_missing(std::string_view cell) {
  static constexpr auto words = std::to_array<Named<Missing>>({
      {Missing::not_supported, "n/a"},
      {Missing::not_supported, "-"},
      {Missing::not_supported, ""},
      {Missing::not_supported, "not supported"},
      {Missing::not_supported, "function not found"},
      {Missing::not_supported, "requested functionality has been deprecated"},
      {Missing::not_supported, "na"},
      {Missing::not_supported, "nan"},
      {Missing::not_supported, "#n/a"},
      {Missing::not_supported, "null"},
      {Missing::not_supported, "none"},
      {Missing::no_permission, "insufficient permissions"},
      {Missing::device_lost, "gpu is lost"},
      {Missing::failed, "unknown error"},
      {Missing::failed, "err!"},
  });
  const bool is_bracketed = cell.size() > 1 && cell.front() == '[' && cell.back() == ']';
  if (is_bracketed) cell = cell.substr(1, cell.size() - 2);
  for (const auto& [why, word] : words)
    if (equals_in_any_case(cell, word)) return why;
  return is_bracketed ? std::optional{Missing::failed} : std::nullopt;
}

}  // namespace gputare::logs
