#include "session/workload/mark_line.hpp"

#include <fmt/format.h>

#include "base/overloaded.hpp"
#include "base/text.hpp"
#include "judge/metrics/meaning.hpp"
#include "judge/metrics/spec.hpp"

namespace gputare {
namespace {

constexpr std::string_view end_of_phase = "--end";

/// Takes the first word off the line, unless it is also the last.
std::optional<std::string_view> take_word(std::string_view& line) {
  const auto blank = line.find(' ');
  if (blank == std::string_view::npos) return std::nullopt;
  const auto word = line.substr(0, blank);
  line = trim(line.substr(blank));
  return word;
}

/// Takes the flag and its value off the line, if it starts with both and `parse` accepts the value.
template <class Parse>
auto take_flag(std::string_view& line, std::string_view flag, Parse parse) -> decltype(parse(line)) {
  std::string_view rest = line;
  const auto word = take_word(rest) == flag ? take_word(rest) : std::nullopt;
  if (!word) return std::nullopt;
  auto value = parse(*word);
  if (value) line = rest;
  return value;
}

bool take_toggle(std::string_view& line, std::string_view flag) {
  std::string_view rest = line;
  if (take_word(rest) != flag) return false;
  line = rest;
  return true;
}

std::optional<std::string> any_word(std::string_view word) { return std::string{word}; }

std::optional<Seconds> unix_time_in(std::string_view word) {
  const auto seconds = parse_real(word);
  return seconds ? std::optional{Seconds{*seconds}} : std::nullopt;
}

}  // namespace

MarkLine parse_mark_line(std::string_view line) {
  if (auto number = take_flag(line, "--value", any_word)) {
    auto unit = take_flag(line, "--unit", any_word);
    const auto better = take_flag(line, "--better", from_name<Better>);
    return ReportedValue{std::string{line}, std::move(*number), std::move(unit).value_or(""), better};
  }
  TimedMark timed{.unix_time = take_flag(line, "--at", unix_time_in)};
  if (take_toggle(line, "--again")) timed.mark.is_again = true;
  if (take_toggle(line, "--open")) {
    timed.mark.edge = PhaseEdge::open;
  } else if (take_toggle(line, "--close")) {
    timed.mark.edge = PhaseEdge::close;
  }
  if (line != end_of_phase) timed.mark.phase = line;
  return timed;
}

std::string to_text(const MarkLine& line) {
  return std::visit(
      Overloaded{[](const TimedMark& timed) {
                   return (timed.unix_time ? fmt::format("--at {:.6f} ", timed.unix_time->count()) : "") +
                          (timed.mark.is_again.value_or(false) ? "--again " : "") +
                          (timed.mark.edge ? fmt::format("--{} ", name_of(*timed.mark.edge)) : "") +
                          timed.mark.phase.value_or(std::string{end_of_phase});
                 },
                 [](const ReportedValue& value) {
                   return fmt::format("--value {} {}{}{}", value.number,
                                      value.unit.empty() ? "" : "--unit " + value.unit + ' ',
                                      value.better ? fmt::format("--better {} ", name_of(*value.better)) : "",
                                      value.name);
                 }},
      line);
}

Result<> check_phase_name(std::string_view name) {
  const MarkLine line = parse_mark_line(trim(name));
  const auto* const timed = std::get_if<TimedMark>(&line);
  if (!trim(name).empty() && timed != nullptr && timed->mark.phase == trim(name) &&
      name.size() < longest_phase_name && name.find('\n') == std::string_view::npos)
    return {};
  return fail(fmt::format("a phase's name is one line of 1 to {} bytes, other than {}",
                          longest_phase_name - 1, end_of_phase),
              "write it like gputare mark warm-up");
}

Metric metric_of(const ReportedValue& value) {
  Metric metric = metric_of(value.name, parse_real(value.number));
  metric.unit = value.unit;
  if (value.better) {
    metric.better = *value.better;
    metric.grounds = Grounds::flag;
  }
  interpret(metric);
  return metric;
}

}  // namespace gputare
