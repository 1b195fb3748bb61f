#include "session/config/values.hpp"

#include "base/quantity_text.hpp"
#include "base/text.hpp"

namespace gputare {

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
