#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

// Only .cpp files include this header, since the JSON library is slow to compile.

namespace gputare {

using Document = nlohmann::json;

/// The last top-level value of a file, which may be JSON Lines.
Result<Document> parse_document(std::string_view bytes);

/// A file's text in UTF-8, with its lines ending in a newline alone.
Result<std::string> decode_text(std::string_view bytes);

/// Each top-level object or list of objects that starts a line. Other lines, such as a log's, are passed
/// over.
Result<std::vector<Document>> parse_objects(std::string_view text);

/// Whether this is how a program writes NaN or an infinity. In a `Document` they are strings.
bool is_not_finite(std::string_view word);

/// A finite number, which may be written as a string.
Result<double> number_of(const Document& value);

/// Follows a JSON pointer (RFC 6901). The error says how far the pointer led, and what is there instead.
Result<const Document*> value_at(const Document& document, std::string_view pointer);
Result<double> number_at(const Document& document, const std::string& pointer);

/// The value under `key`, or null if `object` is not an object or lacks the key.
const Document& member(const Document& object, std::string_view key);

/// The string under `key`, or an empty one if there is no string there.
std::string text_member(const Document& object, const std::string& key);

/// A value as it stands in a case's name. A boolean is 1 or 0, and null, a list or an object is empty.
std::string setting_text(const Document& value);

}  // namespace gputare
