#pragma once

#include <fmt/format.h>

#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "record/codec/fields.hpp"
#include "record/model/telemetry_fields.hpp"

// Writes each kind of member as JSON. It goes straight to text, since a tree of values in between would cost
// about as much as reading a sample does.

namespace gputare::json {

/// Invalid UTF-8 becomes U+FFFD.
void append_text(std::string& line, std::string_view text);
/// JSON has no infinity and no NaN, so they are "garbled".
void append_number(std::string& line, double number);

template <class T>
void append(std::string& line, const T& value);

/// Appends the members of one object. Keys are our own, and need no escapes.
class Writer {
 public:
  explicit Writer(std::string& line) : line_(line) {}

  template <class T>
  void operator()(std::string_view key, const T& member) {
    if constexpr (is_optional<T>) {
      if (member) (*this)(key, *member);
    } else if constexpr (is_a<T, Reading>) {
      if (!member.is(Missing::not_read)) append(start_member(key), member);
    } else {
      append(start_member(key), member);
    }
  }

  void defaulted(std::string_view key, const auto& member) { (*this)(key, member); }

  void unless_empty(std::string_view key, const std::string& member) {
    if (!member.empty()) (*this)(key, member);
  }

  void readings(const Sample& sample) {
    for (const auto& field : gputare::telemetry_fields)
      (*this)(field.key, Reading<Count>{field.get(sample).map([](double number) { return Count{number}; })});
  }

  // `fields` serves both directions, so it takes a reference that this direction never writes through.
  template <class T>
  void all(const T& value) {
    fields(*this, const_cast<T&>(value));
  }

 private:
  std::string& start_member(std::string_view key);

  std::string& line_;
  bool is_first_ = true;
};

/// Appends an object with the members that `fill` gives to a `Writer`.
void append_object(std::string& line, const auto& fill) {
  line += '{';
  Writer writer{line};
  fill(writer);
  line += '}';
}

template <class T>
void append_compound(std::string& line, const T& value) {
  if constexpr (std::is_same_v<T, Reading<std::string>>) {
    // A bare string is a reason, so a text goes in a list of one.
    value ? append(line, std::vector{*value}) : append(line, value.error());
  } else if constexpr (is_a<T, Reading>) {
    value ? append(line, *value) : append(line, value.error());
  } else if constexpr (is_a<T, std::vector>) {
    line += '[';
    for (bool is_first = true; const auto& item : value) {
      if (!std::exchange(is_first, false)) line += ',';
      append(line, item);
    }
    line += ']';
  } else if constexpr (std::is_same_v<T, std::map<std::string, std::string>>) {
    line += '{';
    for (bool is_first = true; const auto& [key, item] : value) {
      if (!std::exchange(is_first, false)) line += ',';
      append(line, key);
      append(line += ':', item);
    }
    line += '}';
  } else if constexpr (is_a<T, std::map>) {
    append_object(line, [&](Writer& writer) {
      for (const auto& [key, item] : value) writer(name_of(key), item);
    });
  } else {
    append_object(line, [&](Writer& writer) { writer.all(value); });
  }
}

template <class T>
void append(std::string& line, const T& value) {
  if constexpr (std::is_same_v<T, double>) {
    append_number(line, value);
  } else if constexpr (Measured<T>) {
    const double number = to_number(value);
    std::abs(number) < too_large_to_measure ? append_number(line, number) : append(line, Missing::garbled);
  } else if constexpr (std::is_same_v<T, bool>) {
    line += value ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    const fmt::format_int digits{value};
    line.append(digits.data(), digits.size());
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    append_text(line, value);
  } else if constexpr (NamedEnum<T>) {
    append_text(line, name_of(value));
  } else if constexpr (std::is_same_v<T, PciAddress>) {
    append_text(line, to_text(value));
  } else if constexpr (std::is_same_v<T, Time>) {
    append(line, value.time_since_epoch().count());
  } else {
    append_compound(line, value);
  }
}

/// One object as a line, without its newline.
std::string line_of(const auto& fill) {
  constexpr std::size_t room_for_a_sample = 640;
  std::string line;
  line.reserve(room_for_a_sample);
  append_object(line, fill);
  return line;
}

template <class T>
std::string to_line(const T& value) {
  return line_of([&](Writer& writer) { writer.all(value); });
}

}  // namespace gputare::json
