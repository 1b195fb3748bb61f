#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "base/shared.hpp"
#include "base/time.hpp"
#include "base/units.hpp"
#include "record/codec/fields/event.hpp"
#include "record/codec/fields/message.hpp"
#include "record/codec/fields/parts.hpp"

// Each type names its JSON keys once, for both directions: `fields(f, value)` calls `f(key, member)` for each
// member. A key may be absent only if its member is an optional or a reading, or is given to `f.defaulted`.
// So whatever a later version adds to a released format must be one of those. The rest of this file is what
// the readers and the writer must agree on.

namespace gputare::json {

template <class T, template <class...> class Template>
constexpr bool is_a = false;
template <template <class...> class Template, class... Arguments>
constexpr bool is_a<Template<Arguments...>, Template> = true;

template <class T>
constexpr bool is_optional = is_a<T, std::optional> || is_a<T, Shared>;

template <class T>
concept Measured = is_a<T, Quantity> || std::is_same_v<T, Seconds>;

/// Whether a character can go into a JSON string as it is, with no escape and no check of its encoding.
constexpr bool stands_for_itself(char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; }

/// How many characters at the start of `text` stand for themselves.
inline std::size_t length_of_plain_text(std::string_view text) {
  // A window's columns are kilobytes long. The compiler checks a block of fixed size with vector
  // instructions.
  constexpr std::size_t block = 32;
  std::size_t length = 0;
  for (; length + block <= text.size(); length += block) {
    unsigned char plain = 0;
    for (std::size_t at = 0; at < block; ++at)
      plain += static_cast<unsigned char>(stands_for_itself(text[length + at]));
    if (plain != block) break;
  }
  while (length < text.size() && stands_for_itself(text[length])) ++length;
  return length;
}

/// A time must be earlier than this, so that it is exact in a double.
constexpr std::int64_t end_of_time_us = std::int64_t{1} << 53;

}  // namespace gputare::json
