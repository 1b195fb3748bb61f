#include "judge/metrics/document.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/text.hpp"
#include "judge/metrics/spec.hpp"
#include "record/logs/text_input.hpp"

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

/// The last of the top-level values, of which JSON Lines have many, with bare NaN and Infinity put in quotes.
/// The earlier values leave their newlines behind, so that the parser counts lines as an editor does.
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

constexpr std::size_t most_keys_named = 12;
constexpr std::size_t longest_complaint = 200;

Result<std::string> to_utf8(std::string bytes, const char* encoding) {
  std::string text;
  return logs::Utf8Decoder::open(encoding)
      .and_then([&](logs::Utf8Decoder&& decoder) { return decoder.decode(bytes, text); })
      .map([&] { return std::move(text); });
}

/// The text of a result file in UTF-8. JSON starts in ASCII, so a NUL in its first two bytes shows UTF-16
/// too.
Result<std::string> decode_json_text(std::string_view bytes) {
  const bool is_little_endian = bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == '\0');
  const bool is_big_endian = bytes.starts_with("\xFE\xFF") || (bytes.size() > 1 && bytes[0] == '\0');
  if (!is_little_endian && !is_big_endian) return std::string{without_byte_order_mark(bytes)};
  return to_utf8(std::string{bytes}, is_little_endian ? "UTF-16LE" : "UTF-16BE")
      .map([](const std::string& text) { return std::string{without_byte_order_mark(text)}; });
}

Result<Document> parse_strictly(const std::string& text) {
  try {
    return Document::parse(text);
  } catch (const Document::exception& error) {
    const std::string_view message = error.what();
    return fail("it is not JSON: " + printable(message.substr(message.find(' ') + 1, longest_complaint)));
  }
}

std::string unescape_key(std::string_view token) {
  std::string key;
  for (std::size_t at = 0; at < token.size(); ++at)
    key += token[at] != '~' ? token[at] : token.substr(++at, 1) == "1" ? '/' : '~';
  return key;
}

const Document* child_of(const Document& parent, std::string_view token) {
  if (parent.is_array()) {
    const auto index = parse_integer<std::size_t>(token);
    return index && *index < parent.size() ? &parent[*index] : nullptr;
  }
  const auto found = parent.find(unescape_key(token));
  return found == parent.end() ? nullptr : &*found;
}

std::string contents_of(const Document& value) {
  if (value.is_array()) return fmt::format("a list of {}, counted from 0", value.size());
  if (!value.is_object()) return fmt::format("of the type {}", value.type_name());
  std::vector<std::string> keys;
  for (auto item = value.begin(); item != value.end() && keys.size() < most_keys_named; ++item)
    keys.push_back(item.key().substr(0, longest_complaint));
  return keys.empty() ? "an empty object"
                      : fmt::format("an object with {}{}", join(keys, ", "),
                                    value.size() > keys.size() ? ", ..." : "");
}

/// Whether the text starts as an object or a list of objects does, and not as a log's "[0] ..." does.
bool starts_as_objects(std::string_view text) {
  const auto after_blanks = [](std::string_view rest) {
    return rest.substr(std::min(rest.find_first_not_of(" \t\n"), rest.size()));
  };
  if (text.starts_with('[')) text = after_blanks(text.substr(1));
  return text.starts_with('{') && after_blanks(text.substr(1)).substr(0, 1).find_first_not_of("\"}") != 0;
}

/// The length of the object or list that the text starts with, or of the whole text if that is never closed.
std::size_t length_of_value(std::string_view text) {
  std::size_t length = 0;
  for (int depth = 0; length < text.size() && (length == 0 || depth > 0);) {
    const auto token = first_token(text.substr(length));
    length += token.size();
    if (token == "{" || token == "[") ++depth;
    if (token == "}" || token == "]") --depth;
  }
  return length;
}

}  // namespace

bool is_not_finite(std::string_view word) {
  if (word.size() < 3 || word.size() > 9) return false;
  const auto name = lower_case(word.substr(word.starts_with('-') || word.starts_with('+') ? 1 : 0));
  return name == "nan" || name == "inf" || name == "infinity";
}

Result<Document> parse_document(std::string_view bytes) {
  return decode_json_text(bytes)
      .and_then(last_json_value)
      .and_then([](const std::string& text) -> Result<Document> {
        if (trim(text).empty()) return fail("it is empty");
        auto document = parse_strictly(text);
        if (document) return document;
        auto as_latin1 = to_utf8(text, "ISO-8859-1").and_then(parse_strictly);
        return as_latin1 ? std::move(as_latin1) : std::move(document);
      });
}

Result<std::string> decode_text(std::string_view bytes) {
  auto text = decode_json_text(bytes).and_then([](const std::string& decoded) {
    return to_utf8(decoded, "UTF-8").or_else([&](const Error& /*invalid*/) {
      return to_utf8(decoded, "ISO-8859-1");
    });
  });
  if (!text) return text;
  // Some spreadsheets end a line with a carriage return alone.
  if (text->find('\n') == std::string::npos) std::ranges::replace(*text, '\r', '\n');
  std::erase(*text, '\r');
  // Text from a web page has no-break spaces.
  std::string plain;
  plain.reserve(text->size());
  for (const char byte : *text) {
    plain += byte;
    if (plain.ends_with("\u00a0")) plain.replace(plain.size() - 2, 2, " ");
  }
  return plain;
}

Result<std::vector<Document>> parse_objects(std::string_view text) {
  std::vector<Document> values;
  for (std::size_t at = 0; (at = text.find_first_not_of(" \t\n", at)) != std::string_view::npos;) {
    if (!starts_as_objects(text.substr(at))) {
      at = text.find('\n', at);
      continue;
    }
    const auto piece = text.substr(at, length_of_value(text.substr(at)));
    auto value = last_json_value(piece).and_then(parse_strictly);
    if (!value) {
      // With the earlier lines ahead of it, the parser counts lines as an editor does.
      const std::string lines(static_cast<std::size_t>(std::ranges::count(text.substr(0, at), '\n')), '\n');
      return fail(error_of(parse_document(lines + std::string{piece})).value_or(value.error()));
    }
    values.push_back(std::move(*value));
    at += piece.size();
  }
  return values;
}

Result<double> number_of(const Document& value) {
  if (value.is_number()) return value.get<double>();
  if (value.is_string()) return parse_real(value.get_ref<const std::string&>());
  return fail(
      fmt::format("it is {}, not a number", value.is_structured() ? contents_of(value) : value.dump()));
}

Result<const Document*> value_at(const Document& document, std::string_view pointer) {
  const Document* at = &document;
  if (pointer.empty()) return at;
  std::string walked;
  for (const auto token : split(pointer.substr(1), '/')) {
    const Document* const child = child_of(*at, token);
    if (child == nullptr)
      return fail(
          "there is no such value",
          fmt::format("check the pointer: {} is {}", walked.empty() ? "the file" : walked, contents_of(*at)));
    at = child;
    walked.append("/").append(token);
  }
  return at;
}

Result<double> number_at(const Document& document, const std::string& pointer) {
  return value_at(document, pointer).and_then([](const Document* value) { return number_of(*value); });
}

const Document& member(const Document& object, std::string_view key) {
  static const Document nothing;
  const auto found = object.find(std::string{key});
  return found == object.end() ? nothing : *found;
}

std::string text_member(const Document& object, const std::string& key) {
  const Document& value = member(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

std::string setting_text(const Document& value) {
  if (value.is_boolean()) return value == true ? "1" : "0";
  if (value.is_number()) return fmt::format("{}", value.get<double>());
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace gputare
