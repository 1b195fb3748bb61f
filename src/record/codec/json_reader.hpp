#pragma once

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "record/codec/fields.hpp"
#include "record/model/telemetry_fields.hpp"

// Reads each kind of member from JSON. No header includes this one, since the JSON library is slow to
// compile.

namespace gputare::json {

using Json = nlohmann::json;

struct Malformed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class T>
void read(const Json& json, T& value);

struct Reader {
  const Json& object;

  template <class T>
  void operator()(std::string_view key, T& member) {
    const auto found = object.find(key);
    if (found == object.end() || found->is_null()) {
      if constexpr (!is_optional<T> && !is_a<T, Reading>)
        throw Malformed{fmt::format("\"{}\" is missing", key)};
      return;
    }
    try {
      read(*found, member);
    } catch (const Malformed& cause) {
      throw Malformed{fmt::format("in \"{}\", {}", key, cause.what())};
    }
  }

  void defaulted(std::string_view key, auto& member) {
    if (object.contains(key)) (*this)(key, member);
  }

  void unless_empty(std::string_view key, std::string& member) { defaulted(key, member); }

  void readings(Sample& sample) {
    for (const auto& field : gputare::telemetry_fields) {
      Reading<Count> count;
      (*this)(field.key, count);
      const Reading<double> number = count.map([](Count known) { return known.value; });
      if (field.is_unsigned && number && *number < 0)
        throw Malformed{fmt::format("\"{}\" is negative", field.key)};
      field.set(sample, number);
    }
  }
};

inline void expect(bool condition, std::string_view kind) {
  if (!condition) throw Malformed{fmt::format("{} was expected", kind)};
}

inline const std::string& read_text(const Json& json) {
  expect(json.is_string(), "a string");
  return json.get_ref<const std::string&>();
}

inline double read_number(const Json& json) {
  expect(json.is_number() && std::abs(json.get<double>()) < too_large_to_measure, "a number");
  return json.get<double>();
}

template <std::integral T>
T read_integer(const Json& json) {
  const bool fits = json.is_number_unsigned()
                        ? std::in_range<T>(json.get<std::uint64_t>())
                        : json.is_number_integer() && std::in_range<T>(json.get<std::int64_t>());
  expect(fits, "an integer");
  return json.get<T>();
}

inline Time read_time(const Json& json) {
  const auto microseconds = read_integer<std::int64_t>(json);
  expect(microseconds >= 0 && microseconds < end_of_time_us, "a time since boot");
  return Time{BootClock::duration{microseconds}};
}

template <class T>
T known(const std::optional<T>& value) {
  expect(value.has_value(), "another word");
  return *value;
}

template <class T>
T read_new(const Json& json) {
  T value{};
  read(json, value);
  return value;
}

template <class T>
void read_compound(const Json& json, T& value) {
  if constexpr (is_optional<T>) {
    value = read_new<typename T::value_type>(json);
  } else if constexpr (is_a<T, Reading>) {
    const bool holds_text = std::is_same_v<T, Reading<std::string>> && json.is_array() && json.size() == 1;
    // A reason that a later version added is still a failure.
    value = json.is_string() ? T{from_name<Missing>(read_text(json)).value_or(Missing::failed)}
                             : T{read_new<typename T::value_type>(holds_text ? json.front() : json)};
  } else if constexpr (is_a<T, std::vector>) {
    expect(json.is_array(), "a list");
    for (const auto& item : json) value.push_back(read_new<typename T::value_type>(item));
  } else if constexpr (std::is_same_v<T, std::map<std::string, std::string>>) {
    expect(json.is_object(), "an object");
    for (const auto& item : json.items()) read(item.value(), value[item.key()]);
  } else if constexpr (is_a<T, std::map>) {
    expect(json.is_object(), "an object");
    for (const auto& item : json.items())
      if (const auto key = from_name<typename T::key_type>(item.key())) read(item.value(), value[*key]);
  } else {
    expect(json.is_object(), "an object");
    Reader reader{json};
    fields(reader, value);
  }
}

template <class T>
void read(const Json& json, T& value) {
  if constexpr (std::is_same_v<T, double>) {
    // A benchmark's own metric may be of any size.
    expect(json.is_number(), "a number");
    value = json.get<double>();
  } else if constexpr (Measured<T>) {
    value = T{read_number(json)};
  } else if constexpr (std::is_same_v<T, bool>) {
    expect(json.is_boolean(), "true or false");
    value = json.get<bool>();
  } else if constexpr (std::is_integral_v<T>) {
    value = read_integer<T>(json);
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = read_text(json);
  } else if constexpr (NamedEnum<T>) {
    value = known(from_name<T>(read_text(json)));
  } else if constexpr (std::is_same_v<T, PciAddress>) {
    value = known(parse_pci_address(read_text(json)));
  } else if constexpr (std::is_same_v<T, Time>) {
    value = read_time(json);
  } else {
    read_compound(json, value);
  }
}

}  // namespace gputare::json
