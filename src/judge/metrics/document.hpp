#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/result.hpp"

// Only this folder's .cpp files include this header, since the JSON library is slow to compile.

namespace gputare {

using Document = nlohmann::json;

Result<Document> parse_document(std::string_view bytes);

/// A finite number, which may be written as a string.
Result<double> number_of(const Document& value);

/// Follows a JSON pointer (RFC 6901). The error says how far the pointer led, and what is there instead.
Result<const Document*> value_at(const Document& document, std::string_view pointer);
Result<double> number_at(const Document& document, const std::string& pointer);

/// The value under `key`, or null if `object` is not an object or lacks the key.
const Document& member(const Document& object, std::string_view key);

/// The string under `key`, or an empty one if there is no string there.
std::string text_member(const Document& object, const std::string& key);

}  // namespace gputare
