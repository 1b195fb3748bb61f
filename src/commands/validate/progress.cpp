#include "commands/validate/progress.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "commands/validate/plan.hpp"
#include "commands/validate/text.hpp"

namespace gputare::validate {
namespace {

std::string step_text(const Point& point) {
  if (point.role == StepRole::rest) return "at rest";
  return point.role == StepRole::alone ? "alone" : to_text(point.level);
}

std::string mark_text(Mark mark, const Style& style) {
  switch (mark) {
    case Mark::matched: return style.paint(Tone::good, "ok");
    case Mark::missed: return style.paint(Tone::bad, "WRONG");
    case Mark::settling: return style.paint(Tone::faint, "waiting for the sensor");
    case Mark::retried: return style.paint(Tone::doubtful, "off; trying again");
    case Mark::disturbed: return style.paint(Tone::doubtful, "another process is on it");
    case Mark::unjudged: break;
  }
  return style.paint(Tone::faint, "not judged");
}

/// "0.400", "0.398-0.402", "51.2-51.9 GB/s".
std::string span_text(const std::vector<double>& values, Unit unit) {
  if (values.empty()) return "-";
  std::string low = value_text(std::ranges::min(values), unit);
  const std::string high = value_text(std::ranges::max(values), unit);
  if (low == high) return low;
  const auto unit_at = std::min(low.find(' '), low.size());
  return high.ends_with(low.substr(unit_at)) ? low.substr(0, unit_at) + "-" + high : low + " to " + high;
}

// Names the lowest accepted value where a reading far below the expected one would look wrongly passed.
std::string wide_range_text(const Point& point) {
  constexpr double far_below = 0.8;
  if (point.mark != Mark::matched || !point.expected || !point.least ||
      *point.measured >= *point.expected * far_below)
    return "";
  return fmt::format(" (from {} on)", value_text(*point.least, point.unit));
}

std::string rough_length(Seconds length) {
  if (length < 90s) return fmt::format("{:.0f} s", std::ceil(length.count()));
  return fmt::format("{:.0f} min", std::round(length.count() / 60));
}

}  // namespace

void Progress::announce(std::span<const Trial> trials, const Hello& hello, Seconds length) {
  std::set<int> indexes;
  for (const Trial& trial : trials)
    for (const GpuInfo& gpu : hello.gpus)
      if (std::ranges::count(trial.gpus, gpu.uuid) > 0) indexes.insert(gpu.index);
  if (length <= 0s) return;
  write_(
      Line::result,
      fmt::format("{} {} on {}{}. It will take about {}.\n",
                  std::ranges::any_of(trials, &Trial::judges) ? "Validating" : "Not validating, only trying",
                  counted(trials.size(), "field"), label_indexes({indexes.begin(), indexes.end()}),
                  is_simulated(hello) ? " (simulated)" : "", rough_length(length)));
}

void Progress::begin_trial(const Trial& trial, bool has_steps) {
  trial_ = trial;
  in_trial_ = true;
  if (trial.prints_tags) write_(Line::result, fmt::format("&&&& RUNNING {}\n", dvs_tag(trial)));
  if (has_steps && trial.reports)
    write_(Line::reading, fmt::format("\n{}: {}\n", style_.paint(Tone::strong, title_of(trial.field)),
                                      describe_plan(trial)));
}

void Progress::add(const StepOrdered& step, const GpuInfo& gpu, const Point& point) {
  if (std::exchange(step_, step.step) != step.step || std::ranges::count(round_, gpu.index, &Entry::gpu) > 0)
    flush();
  round_.push_back({gpu.index, point});
  if (round_.size() == step.gpus.size()) flush();
}

std::string Progress::line_for(std::span<const Entry> alike) const {
  const Point& first = alike.front().point;
  std::vector<int> gpus;
  std::vector<double> expected;
  std::vector<double> measured;
  std::vector<double> teraflops;
  std::vector<double> byte_rates;
  for (const auto& [gpu, point] : alike) {
    gpus.push_back(gpu);
    if (point.expected) expected.push_back(*point.expected);
    if (point.measured) measured.push_back(*point.measured);
    if (point.flop_rate) teraflops.push_back(*point.flop_rate / 1e12);
    if (point.byte_rate && point.unit != Unit::rate) byte_rates.push_back(*point.byte_rate);
  }
  const auto start = fmt::format("  {:>7}  {:<12}", step_text(first), label_indexes(gpus));
  const std::string reached = !teraflops.empty()
                                  ? fmt::format("  {:.1f} TFLOP/s", std::ranges::min(teraflops))
                              : !byte_rates.empty() ? "  " + span_text(byte_rates, Unit::rate)
                                                    : "";
  if (!trial_.reads)
    return fmt::format("{}  applied {}{}\n", start, span_text(expected, first.unit), reached);
  const bool has_failed_read = !first.measured && !first.measured.is(Missing::not_read);
  return fmt::format(
      "{}  expected {:<16}  measured {:<16}  {}{}\n", start, span_text(expected, first.unit),
      has_failed_read ? std::string{name_of(first.measured.error())} : span_text(measured, first.unit),
      mark_text(first.mark, style_), wide_range_text(first));
}

void Progress::flush() {
  std::map<std::tuple<Mark, Unit, bool>, std::vector<Entry>> groups;
  for (const Entry& entry : std::exchange(round_, {}))
    groups[{entry.point.mark, entry.point.unit, entry.point.measured.has_value()}].push_back(entry);
  if (!trial_.reports) return;
  for (const auto& [kind, alike] : groups) write_(Line::reading, line_for(alike));
}

void Progress::finish() {
  if (std::exchange(in_trial_, false) && trial_.prints_tags)
    write_(Line::result, fmt::format("&&&& FAILED {}\n", dvs_tag(trial_)));
}

void Progress::end_trial(const Trial& trial, std::span<const FieldCheck> checks) {
  in_trial_ = false;
  flush();
  if (trial.reports &&
      std::ranges::any_of(checks, [](const FieldCheck& check) { return check.duration > 0s; }))
    write_(Line::reading, render_trial(checks, style_));
  if (!trial.prints_tags) return;
  const auto count = [&](CheckResult result) {
    return std::ranges::count(checks, result, &FieldCheck::result);
  };
  const std::string_view word =
      count(CheckResult::failed) > 0 || std::ranges::any_of(checks, &FieldCheck::load_failed) ? "FAILED"
      : !checks.empty() && count(CheckResult::passed) == std::ssize(checks)                   ? "PASSED"
                                                                                              : "WAIVED";
  write_(Line::result, fmt::format("&&&& {} {}\n", word, dvs_tag(trial)));
}

}  // namespace gputare::validate
