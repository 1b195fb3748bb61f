#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "base/quantity_text.hpp"
#include "record/model/event.hpp"

namespace gputare::output {

/// A JSON value, held as its text. Strings and numbers are written by the record's own writer. There is no
/// tree of values, since a page's data or a trace would take many times their size as one.
class Json {
 public:
  struct Member;

  /// Makes null.
  Json() = default;
  Json(std::nullptr_t /*null*/) {}
  /// Makes an object.
  Json(std::initializer_list<Member> members);
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view{text}) {}
  Json(const char* text) : Json(std::string_view{text}) {}
  /// A number that is not finite becomes null.
  Json(double number);
  Json(std::same_as<bool> auto truth) : text_(truth ? "true" : "false") {}
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  Json(Integer number) : text_(std::to_string(number)) {}
  /// Makes an array.
  template <std::ranges::range Items>
    requires(!std::convertible_to<const Items&, std::string_view>)
  Json(const Items& items) : text_("[]") {
    for (const auto& item : items) push_back(item);
  }

  static Json object() { return from_text("{}"); }
  static Json array() { return from_text("[]"); }
  /// `text` must be valid JSON.
  static Json from_text(std::string text);

  /// Adds a member to an object, which must not have that key yet.
  Json& add(std::string_view key, const Json& value);
  /// Adds all the members of another object.
  Json& add(const Json& members);
  void push_back(const Json& item);

  [[nodiscard]] bool is_null() const { return text_ == "null"; }
  /// The value on one line, with no newline.
  [[nodiscard]] const std::string& text() const { return text_; }
  /// The value with each member and item on a line of its own, and a newline at the end.
  [[nodiscard]] std::string indented() const;

 private:
  void insert(std::string_view element);

  std::string text_ = "null";
};

struct Json::Member {
  std::string_view key;
  Json value;
};

/// A command's JSON output: the schema's number, and then these members.
std::string document(const Json& members);

/// Rounds to `decimals` places, and writes a whole number as an integer.
Json number(double value, int decimals = 6);

/// Takes an optional or a reading, and gives null where it is missing.
template <class Maybe>
Json number_or_null(const Maybe& quantity, int decimals = 6) {
  return quantity ? number(to_number(*quantity), decimals) : Json{};
}

template <class T>
Json or_null(const std::optional<T>& value) {
  if (!value) return nullptr;
  if constexpr (std::is_enum_v<T>) {
    return name_of(*value);
  } else {
    return *value;
  }
}
/// An empty text becomes null.
Json or_null(const std::string& text);
Json or_null(const std::optional<PciAddress>& address);
Json or_null(const std::optional<Error>& error);

/// An item that `convert` makes null stays in the array.
template <class Items, class Convert>
Json array_of(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

// The objects that several commands' documents have in common.

Json driver_json(const DriverInfo& driver);
Json blocker_json(const Blocker& blocker);
Json labels_json(const Labels& labels);

/// Adds every profiling counter to a GPU's object, and where they came from. `missing` gets the reason for
/// each counter that was asked for and not read.
void add_profile(Json& gpu, Json& missing, const std::optional<Profiled>& profile);

}  // namespace gputare::output
