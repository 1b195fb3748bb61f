#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <vector>

#include "session/config/options.hpp"

// What the tables of flags read their values with.

namespace gputare {

using Text = std::string_view;

template <class Target, class Value>
Result<> store(Target& target, Result<Value> parsed) {
  return parsed.map([&](const Value& value) { target = value; });
}

template <class Value>
Result<> append(std::vector<Value>& target, Result<Value> parsed) {
  return parsed.map([&](const Value& value) { target.push_back(value); });
}

template <NamedEnum Enum>
Result<Enum> parse_choice(Text text, Text what) {
  if (const auto value = from_name<Enum>(normal_name(text))) return *value;
  return fail(fmt::format("'{}' is not {}", text, what), "choose one of " + all_names<Enum>());
}

Result<bool> parse_toggle(Text text);
/// Any text but an empty one.
Result<std::string> parse_text(Text text);
Result<Seconds> parse_at_least(Text text, Seconds least);
Result<int> parse_count(Text text, int least, int most);
/// A percentage. A bare number under 1 is refused, since it may as well be meant as a ratio.
Result<Ratio> parse_share(Text text);
/// A clock to lock at.
Result<Megahertz> parse_lock(Text text);

}  // namespace gputare
