#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gputare {

template <class Enum>
struct Named {
  Enum value;
  std::string_view name;
};

// An enum is spelled in records, flags and messages by the table that `names(Enum)` returns.
template <class Enum>
concept NamedEnum = requires(Enum value) { names(value); };

template <NamedEnum Enum>
constexpr std::string_view name_of(Enum value) {
  for (const auto& row : names(value))
    if (row.value == value) return row.name;
  return "unknown";
}

template <NamedEnum Enum>
constexpr std::optional<Enum> from_name(std::string_view name) {
  for (const auto& row : names(Enum{}))
    if (row.name == name) return row.value;
  return std::nullopt;
}

/// "a, b, c", for a message that lists the choices.
template <NamedEnum Enum>
std::string all_names() {
  std::string text;
  for (const auto& row : names(Enum{})) text.append(text.empty() ? "" : ", ").append(row.name);
  return text;
}

}  // namespace gputare
