#pragma once

#include <charconv>
#include <concepts>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gputare {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

/// Every piece between separators, empty ones too. The pieces point into `text`.
std::vector<std::string_view> split(std::string_view text, char separator);

std::string join(std::span<const std::string> pieces, std::string_view separator);

/// "1 GPU", "8 GPUs".
std::string counted(double count, std::string_view thing);
std::string counted(std::integral auto count, std::string_view thing) {
  return counted(static_cast<double>(count), thing);
}

/// Strips the UTF-8 byte-order mark that some editors put first.
std::string_view without_byte_order_mark(std::string_view text);

/// Whether this is a UTF-8 continuation byte.
constexpr bool continues_a_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; }

/// Parses the whole of `text` as an integer. Blanks and prefixes such as 0x are refused.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

/// The trimmed value of the first line that reads KEY, `separator`, value.
std::optional<std::string_view> find_value(std::string_view lines, std::string_view key, char separator);

/// Someone else's text made safe for a terminal: control characters, direction overrides and
/// invalid UTF-8 become escapes such as \x1b.
std::string printable(std::string_view text);

/// Quotes a command so that it can be pasted into a shell, and makes it printable.
std::string shell_words(std::span<const std::string> words);

}  // namespace gputare
