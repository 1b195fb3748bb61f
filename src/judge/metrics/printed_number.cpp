#include "judge/metrics/printed_number.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/text.hpp"
#include "judge/metrics/meaning.hpp"
#include "judge/metrics/spec.hpp"

namespace gputare {
namespace {

constexpr std::size_t surrounding_bytes = 80;

// A number as any program or locale prints it. Digits with separators count only if all of them make one
// number, so that 8,64,12.5 is a row of three. A plain blank parts columns more often than thousands.
constexpr std::string_view any_number =
    "(?x) (?: (?<![\\w)\\]-]) (?: - | \u2212 ) )? (?:"
    "  0[xX][[:xdigit:]]+"
    "| (?<![\\w.]) (?: \\d+ [ ]? (?: h | min | m ) [ ]? )+ \\d+ (?: \\.\\d+ )? (?= [ ]? (?: s | m | min ) "
    "\\b )"
    "| (?<![\\w.]) \\d+ [ ]? s [ ]? \\d{1,3} (?= [ ]? ms \\b )"
    "| (?<!\\d[.,]) (?: \\d{1,3} (?: ,\\d\\d (?=(?:,\\d\\d)*,\\d{3}(?!,)) )*"
    "                   (?: (?: [,'_] | \u2019 | \u00a0 | \u2009 | \u202f ) \\d{3} )+ (?: \\.\\d+ )?"
    "                 | \\d{1,3} (?: (?: [.'] | \u00a0 | \u2009 | \u202f ) \\d{3} )+ ,\\d+"
    "                 | \\d+,\\d+ ) (?! \\d | [.,]\\d )"
    "| (?<![\\w:]) \\d+ (?: :[0-5]\\d )+ (?!\\d) (?: \\.\\d+ )?"
    "| \\d+ (?: \\.\\d+ )*"
    "| (?<![\\w.]) \\.\\d+"
    ") (?: \\.?[eE][-+]?\\d+ | [kKMG] \\b )?";

bool has(std::string_view text, std::string_view piece) { return text.find(piece) != std::string_view::npos; }

/// Whether the regex itself says that this separator, ahead of its group, is no part of the number.
bool spells_separator_before(std::string_view regex, char separator) {
  return (has(",:_-", {&separator, 1}) && has(regex, fmt::format("{}(", separator))) || has(regex, "0m(");
}

/// A comma after the group may be meant as punctuation, so the regex must ask for the next digits too.
bool spells_separator_after(std::string_view regex, char separator) {
  if (has("kKMG", {&separator, 1})) return has(regex, fmt::format("){}", separator));
  return has(",:_", {&separator, 1}) &&
         (has(regex, fmt::format("){}\\d", separator)) || has(regex, fmt::format("){}[0-9", separator)));
}

bool is_a_digit(char byte) { return byte >= '0' && byte <= '9'; }

}  // namespace

PrintedNumber::PrintedNumber(std::string_view line, const Pattern::Match& match) {
  const auto value = trim(match.value).empty() ? match.value : trim(match.value);
  const auto place = static_cast<std::size_t>(value.data() - line.data());
  start_ = std::min(place, surrounding_bytes);
  end_ = start_ + value.size();
  end_of_match_ = start_ + std::max(match.end, place) - place;
  text_ = line.substr(place - start_, end_ + surrounding_bytes);
}

Result<> PrintedNumber::check_it_is_whole(std::string_view regex) const {
  const auto before = trim(std::string_view{text_}.substr(0, start_));
  for (const std::string_view sign : {"\u00b1", "+/-", "+-"})
    if (before.ends_with(sign) && !has(regex, sign.substr(1)))
      return fail(fmt::format("'{}' follows {}, and so is a spread",
                              printable(text_.substr(start_, end_ - start_)), sign),
                  fmt::format("have the regex take the number ahead of {}", sign));
  auto numbers = Pattern::compile(any_number);
  if (!numbers) return fail(numbers.error());
  for (std::size_t from = 0; from < end_;) {
    const auto found = numbers->find(text_, from, {});
    if (!found) return fail(found.error());
    if (!*found || (*found)->start >= end_) break;
    const Pattern::Match& number = **found;
    from = number.end;
    if (number.end <= start_) continue;
    if ((number.start < start_ && !spells_separator_before(regex, text_[start_ - 1])) ||
        (number.end > end_ && !spells_separator_after(regex, text_[end_])))
      return fail(fmt::format("'{}' is only a part of the number '{}'",
                              printable(text_.substr(start_, end_ - start_)), printable(number.value)),
                  fmt::format("have the group take all of it, as {} does", whole_number_group));
  }
  return {};
}

/// The words ahead of it, back to the line's last other number and that one's unit.
std::string_view PrintedNumber::label() const {
  const std::string_view before = std::string_view{text_}.substr(0, start_);
  std::size_t first = 0;
  for (std::size_t at = 0; at < before.size(); ++at) {
    if (has(",;|", before.substr(at, 1))) first = at + 1;
    if (!is_a_digit(before[at]) || (at > 0 && std::isalnum(static_cast<unsigned char>(before[at - 1])) != 0))
      continue;
    const auto unit =
        unit_at_start(before.substr(std::min(before.find_first_not_of("0123456789", at), start_)));
    first = static_cast<std::size_t>(unit.data() + unit.size() - before.data());
  }
  return before.substr(first);
}

std::string_view PrintedNumber::unit() const {
  const std::string_view text = text_;
  const auto unit = unit_at_start(text.substr(end_));
  const auto place = static_cast<std::size_t>(unit.data() - text.data());
  // In "latency 12 tok/s 900" it is the next number's label, unless the regex says otherwise.
  const auto next = trim(text.substr(place + unit.size())).substr(0, 1);
  const bool labels_the_next = !next.empty() && has("0123456789:=", next);
  return labels_the_next && place > end_ && end_of_match_ <= place ? std::string_view{} : unit;
}

Metric PrintedNumber::to_metric(std::string name, std::string_view regex) const {
  const auto value =
      parse_real(std::string_view{text_}.substr(start_, end_ - start_))
          .map_error([](const Error& error) {
            return Error{error.what,
                         "the regex's first group must hold the number alone, and its decimals "
                         "must follow a point"};
          })
          .and_then([&](double number) { return check_it_is_whole(regex).map([&] { return number; }); });
  Metric metric = metric_of(std::move(name), value);
  if (metric.error) metric.error->what.insert(0, "in its last match, ");
  if (metric.value) metric.unit = unit();
  interpret(metric, label());
  return metric;
}

}  // namespace gputare
