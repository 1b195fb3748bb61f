#pragma once

#include <fmt/format.h>

#include <cmath>
#include <string>

// A page's data and a trace are written as they are made, since a tree of them would take many times their
// size.

namespace gputare::exports {

inline std::string json_number(double value) {
  return std::isfinite(value) ? fmt::format("{:.15g}", value) : "null";
}

/// `convert` gives each item's JSON, or an empty text to leave it out.
template <class Items, class Convert>
std::string json_array(const Items& items, Convert convert) {
  std::string json = "[";
  for (const auto& item : items) {
    const std::string element = convert(item);
    if (!element.empty() && json.size() > 1) json += ',';
    json += element;
  }
  json += ']';
  return json;
}

}  // namespace gputare::exports
