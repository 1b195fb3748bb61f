#include "judge/metrics/output_scan.hpp"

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

/// A longer line is searched in pieces that overlap by `longest_match`.
constexpr std::size_t longest_piece = std::size_t{64} << 10U;
constexpr std::size_t longest_match = 4096;
/// This many bytes are kept ahead of a piece, for \b and for a look-behind.
constexpr std::size_t context_bytes = 256;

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

/// The words ahead of the number, back to the line's previous number and that number's unit.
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
  // In "latency 12 tok/s 900" the word tok/s labels the next number, unless the regex says otherwise.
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

OutputScan::OutputScan(std::span<const MetricSpec> specs) {
  for (const MetricSpec& spec : specs)
    if (spec.pattern) searches_.push_back({spec.name, *spec.pattern, Pattern::compile(*spec.pattern)});
}

// ECMA-48: ESC [ runs to a final letter, ESC ] to a bell or the next ESC, and any other to its first letter.
bool OutputScan::is_part_of_an_escape(Escape& state, char byte) {
  if (byte == '\x1b') {
    state = Escape::begun;
    return true;
  }
  switch (state) {
    case Escape::none: return false;
    case Escape::begun:
      if (byte < ' ' || byte > '/')
        state = byte == '[' ? Escape::sequence : byte == ']' ? Escape::string : Escape::none;
      break;
    case Escape::sequence:
      if (byte < ' ' || byte > '?') state = Escape::none;
      break;
    case Escape::string:
      if (byte == '\a') state = Escape::none;
      break;
  }
  return true;
}

void OutputScan::add(std::size_t stream, std::string_view bytes) {
  if (searches_.empty()) return;
  Line& line = lines_.at(stream);
  for (const char byte : bytes) {
    if (byte == '\n' || byte == '\r') {
      end(stream);
    } else if (!is_part_of_an_escape(line.escape, byte)) {
      line.text += byte;
      if (line.text.size() >= longest_piece) shorten(stream);
    }
  }
}

void OutputScan::end(std::size_t stream) {
  Line& line = lines_.at(stream);
  line.escape = Escape::none;
  if (line.text.empty()) return;
  count_requests(line.text);
  line.text += '\n';
  for (Search& search : searches_) {
    search.look(line, search.done.at(stream), line.text.size());
    search.done.at(stream) = 0;
  }
  line.text.clear();
  line.lost_its_start = false;
}

// vLLM's and SGLang's benchmarks print these lines above their metrics.
void OutputScan::count_requests(std::string_view line) {
  const auto count_after = [&](std::string_view label) {
    return line.starts_with(label) ? parse_integer<unsigned>(trim(line.substr(label.size()))) : std::nullopt;
  };
  if (const auto completed = count_after("Successful requests:"))
    requests_ = Requests{static_cast<double>(*completed)};
  if (const auto failed = count_after("Failed requests:"); failed && requests_)
    requests_->sent = requests_->completed + *failed;
}

void OutputScan::shorten(std::size_t stream) {
  Line& line = lines_.at(stream);
  const std::size_t until = line.text.size() - longest_match;
  const std::size_t dropped = until - context_bytes;
  for (Search& search : searches_) {
    std::size_t& done = search.done.at(stream);
    search.look(line, done, until);
    done = std::max(done, until) - dropped;
  }
  line.text.erase(0, dropped);
  line.lost_its_start = true;
}

/// Takes the matches that start before `until`.
void OutputScan::Search::look(const Line& line, std::size_t& from, std::size_t until) {
  const std::string_view text = line.text;
  const bool goes_on = until < text.size();
  while (pattern && from < until) {
    const auto found = pattern->find(text, from, {line.lost_its_start, goes_on});
    // The regex is given up for good, since each further line could hold the command up for as long.
    if (!found)
      pattern = fail(fmt::format("the regex '{}' takes too long: {}", source, found.error().what),
                     "simplify it: repeats within repeats, such as (a+)+, are the usual cause");
    if (!found || !*found || (*found)->start >= until) return;
    const Pattern::Match& match = **found;
    if (goes_on && match.value.data() + match.value.size() == text.data() + text.size()) return;
    last.emplace(text, match);
    from = std::max(match.end, from + 1);
  }
}

Metric OutputScan::Search::metric() const {
  if (!pattern) return metric_of(name, fail(pattern.error()));
  if (last) return last->to_metric(name, source);
  return metric_of(name, fail(fmt::format("no line of the command's output matches '{}'", source),
                              "try the regex on that output with grep -P"));
}

std::vector<Metric> OutputScan::metrics() const {
  std::vector<Metric> found;
  found.reserve(searches_.size());
  for (const Search& search : searches_) {
    found.push_back(search.metric());
    if (requests_) weigh_requests(*requests_, found.back());
  }
  return found;
}

}  // namespace gputare
