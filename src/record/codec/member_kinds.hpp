#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include "base/shared.hpp"
#include "base/time.hpp"
#include "base/units.hpp"

// What JSON's readers and its writer must agree on.

namespace gputare::json {

template <class T, template <class...> class Template>
constexpr bool is_a = false;
template <template <class...> class Template, class... Arguments>
constexpr bool is_a<Template<Arguments...>, Template> = true;

template <class T>
constexpr bool is_optional = is_a<T, std::optional> || is_a<T, Shared>;

template <class T>
concept Measured = is_a<T, Quantity> || std::is_same_v<T, Seconds>;

/// In a JSON string, with no escape and no check of its encoding.
constexpr bool stands_for_itself(char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; }

/// Earlier times are exact in a double.
constexpr std::int64_t end_of_time_us = std::int64_t{1} << 53;

}  // namespace gputare::json
