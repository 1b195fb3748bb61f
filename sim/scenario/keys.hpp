// Keys and values as a user wrote them, in a TOML table or on a command line.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "base/text.hpp"
#include "sim/model/event.hpp"

namespace gputare::sim {

/// Reading goes on past a bad value, and `finish` reports the first mistake with its place.
class Keys {
 public:
  /// A place is a message's prefix: "FILE:LINE: ", or nothing.
  explicit Keys(std::string place = {}) : place_(std::move(place)) {}

  /// The items of a list are joined by commas.
  void add(std::string key, std::string text, std::string place = {});

  /// The key's value, by a function from text to a `Result`. None if it is absent or bad.
  template <class Parse>
  auto take(std::string_view key, Parse parse) -> std::optional<typename decltype(parse(key))::value_type> {
    known_.emplace_back(key);
    const Entry* entry = find(key);
    if (entry == nullptr) return std::nullopt;
    auto value = parse(entry->text);
    if (value) return *std::move(value);
    reject(key, value.error());
    return std::nullopt;
  }

  /// As `take`, but its absence is a mistake.
  template <class Parse>
  auto need(std::string_view key, Parse parse) {
    if (find(key) == nullptr) complain({"the key '" + std::string(key) + "' is missing", ""});
    return take(key, parse);
  }

  bool has(std::string_view key) const { return find(key) != nullptr; }
  bool flag(std::string_view key, bool if_absent = false);

  void reject(std::string_view key, const Error& why);
  void complain(const Error& why);
  /// For when reading cannot go on, so that the keys not taken are not unknown.
  Error first_mistake() const { return mistake_.value_or(Error{}); }
  Result<> finish() const;

 private:
  struct Entry {
    std::string key, text, place;
  };
  const Entry* find(std::string_view key) const;

  std::string place_;
  std::vector<Entry> entries_;
  std::vector<std::string> known_;
  std::optional<Error> mistake_;
};

Result<bool> parse_flag(std::string_view text);
Result<Name> parse_name(std::string_view text);
Result<double> parse_seconds(std::string_view text);
Result<double> parse_share(std::string_view text);
Result<std::uint64_t> parse_size(std::string_view text);
Result<double> parse_rate(std::string_view text);
Result<std::vector<std::string>> parse_list(std::string_view text);
Result<unsigned> parse_number(std::string_view text, unsigned least, unsigned most);
/// `all`, or indexes and ranges below `count`.
Result<GpuSet> parse_gpu_set(std::string_view text, std::size_t count);

/// The place of `text` among `words`, in any letter case.
Result<std::size_t> parse_word(std::string_view text, std::span<const std::string_view> words);

/// A parser for the enum whose values `words` spell in order.
template <class Enum>
auto one_of(std::span<const std::string_view> words) {
  return [words](std::string_view text) {
    return parse_word(text, words).map([](std::size_t index) { return static_cast<Enum>(index); });
  };
}

inline auto number_between(unsigned least, unsigned most) {
  return [=](std::string_view text) { return parse_number(text, least, most); };
}

}  // namespace gputare::sim
