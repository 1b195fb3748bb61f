#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/result.hpp"

// Only this folder's .cpp files include this, since the library is heavy.

namespace gputare {

using Document = nlohmann::json;

Result<Document> parse_document(std::string_view bytes);

/// A finite number, which may be written as a string.
Result<double> number_of(const Document& value);

/// By RFC 6901. The error says how far the pointer led, and what is there instead.
Result<const Document*> value_at(const Document& document, std::string_view pointer);
Result<double> number_at(const Document& document, const std::string& pointer);

/// Null if `object` is not one, or lacks the key.
const Document& member(const Document& object, std::string_view key);

/// Empty unless it is there, and a string.
std::string text_member(const Document& object, const std::string& key);

}  // namespace gputare
