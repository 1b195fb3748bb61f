#include "session/config/repeats.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace gputare {
namespace {

/// No list can take in an empty value, which is an error by itself, nor the "auto" of LIST|auto.
bool stands_alone(const Flags::Use& use) {
  const auto value = normal_name(use.value);
  return value.empty() || use.option->value_name.ends_with('|' + value);
}

std::optional<char> separator_of(const Flags::Use& use) {
  if (stands_alone(use)) return std::nullopt;
  if (use.option->kind == Option::Kind::several) return '\n';
  return use.option->value_name.starts_with("LIST") ? std::optional{','} : std::nullopt;
}

/// Two uses that set the same thing have the same key.
std::string key_of(const Flags::Use& use) {
  const Option& option = *use.option;
  if (option.subject != nullptr) return option.subject(use.value);
  return option.kind == Option::Kind::repeated ? "" : std::string{option.name};
}

std::string as_typed(const Flags::Use& use) {
  return fmt::format("--{} {}", use.option->name, shell_words(std::vector{use.value}));
}

}  // namespace

Error contradiction_between(std::string_view first, std::string_view second) {
  return {fmt::format("{} and {} are both given, and only one of them can hold", first, second),
          "leave one of them out"};
}

Result<std::vector<Flags::Use>> combine_repeats(const std::vector<Flags::Use>& uses) {
  std::vector<Flags::Use> combined;
  std::map<std::string, std::size_t> place_of;
  for (const Flags::Use& use : uses) {
    const auto [known, is_new] = place_of.try_emplace(key_of(use), combined.size());
    if (is_new || known->first.empty()) {
      combined.push_back(use);
      continue;
    }
    Flags::Use& earlier = combined[known->second];
    if (earlier.option == use.option && earlier.value == use.value) continue;
    const auto separator = separator_of(use);
    if (!separator || !separator_of(earlier))
      return fail(contradiction_between(as_typed(earlier), as_typed(use)));
    earlier.value += *separator + use.value;
  }
  return combined;
}

}  // namespace gputare
