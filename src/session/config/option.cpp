#include "session/config/option.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/quantity_text.hpp"
#include "base/text.hpp"

namespace gputare {
namespace {

/// Whether this use cannot join a list. An empty value is an error by itself, and the "auto" of LIST|auto
/// stands in place of a list.
bool stands_alone(const FlagUse& use) {
  const auto value = normal_name(use.value);
  return value.empty() || use.option->value_name.ends_with('|' + value);
}

std::optional<char> separator_of(const FlagUse& use) {
  if (stands_alone(use)) return std::nullopt;
  if (use.option->kind == Option::Kind::several) return '\n';
  return use.option->value_name.starts_with("LIST") ? std::optional{','} : std::nullopt;
}

/// Two uses that set the same thing have the same key.
std::string key_of(const FlagUse& use) {
  const Option& option = *use.option;
  if (option.subject != nullptr) return option.subject(use.value);
  return option.kind == Option::Kind::repeated ? "" : std::string{option.name};
}

std::string as_typed(const FlagUse& use) {
  return fmt::format("--{} {}", use.option->name, shell_words(std::vector{use.value}));
}

}  // namespace

const Option* find_option(OptionTable table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Option::name);
  return found == table.end() ? nullptr : &*found;
}

std::string normal_name(std::string_view name) {
  auto normal = lower_case(trim(name));
  std::ranges::replace(normal, '_', '-');
  return normal;
}

Error contradiction_between(std::string_view first, std::string_view second) {
  return {fmt::format("{} and {} are both given, and only one of them can hold", first, second),
          "leave one of them out"};
}

Result<std::vector<FlagUse>> combine_repeats(const std::vector<FlagUse>& uses) {
  std::vector<FlagUse> combined;
  std::map<std::string, std::size_t> place_of;
  for (const FlagUse& use : uses) {
    const auto [known, is_new] = place_of.try_emplace(key_of(use), combined.size());
    if (is_new || known->first.empty()) {
      combined.push_back(use);
      continue;
    }
    FlagUse& earlier = combined[known->second];
    if (earlier.option == use.option && earlier.value == use.value) continue;
    const auto separator = separator_of(use);
    if (!separator || !separator_of(earlier))
      return fail(contradiction_between(as_typed(earlier), as_typed(use)));
    earlier.value += *separator + use.value;
  }
  return combined;
}

Result<bool> parse_toggle(Text text) {
  const auto word = normal_name(text);
  if (word == "true" || word == "false") return word == "true";
  return fail(fmt::format("'{}' is neither true nor false", text));
}

Result<std::string> parse_text(Text text) {
  if (trim(text).empty())
    return fail("it is empty", "if it comes from a shell variable, check that the variable is set");
  return std::string{text};
}

Result<Seconds> parse_at_least(Text text, Seconds least) {
  auto span = parse_duration(text);
  if (span && *span < least)
    return fail(fmt::format("'{}' is too short", text), "give at least " + to_text(least));
  return span;
}

Result<int> parse_count(Text text, int least, int most) {
  const auto count = parse_integer<int>(trim(text));
  if (count && *count >= least && *count <= most) return *count;
  return fail(fmt::format("'{}' is not a whole number from {} to {}", text, least, most));
}

Result<Ratio> parse_share(Text text) {
  const auto number = parse_real(text).value_or(0);
  if (number <= 0 || number >= 1) return parse_percent(text);
  return fail(
      fmt::format("'{}' needs its %, since it could mean {:g}% or {:g}%", trim(text), number * 100, number),
      fmt::format("write it like {:g}% or {:g}%", number * 100, number));
}

Result<Megahertz> parse_lock(Text text) {
  // nvidia-smi takes a range, and scripts give it the same clock twice.
  const auto ends = split(text, ',');
  if (ends.size() == 2 && parse_clock(ends[0]) && parse_clock(ends[0]) == parse_clock(ends[1]))
    text = ends[0];
  auto clock = parse_clock(text);
  if (clock && clock->value == 0) return fail("0 MHz is not a clock", "leave the flag out to run unlocked");
  return clock;
}

}  // namespace gputare
