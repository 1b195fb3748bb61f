#include "base/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/quantity_text.hpp"
#include "commands/validate/output.hpp"
#include "commands/validate/plan.hpp"

namespace gputare::validate {
namespace {

std::string result_word(CheckResult result, const Style& style) {
  return style.paint(tone_of(result),
                     fmt::format("{:<11}", result == CheckResult::failed ? "FAILED" : name_of(result)));
}

std::string result_text(const Alike& line, const Style& style) {
  const FieldCheck& check = *line.first;
  const bool is_one_culprit = check.result == CheckResult::failed && line.gpus.size() == 1;
  std::string text = fmt::format("{}  {}", result_word(check.result, style),
                                 is_one_culprit ? label(check.gpu) : label_indexes(line.gpus));
  if (!check.reason.what.empty()) return text + ": " + printable(check.reason.what);
  return line.lag ? text + fmt::format(", lag {:.1f} s", line.lag->count()) : text;
}

std::string render_results(const Validation& validation, const Style& style) {
  std::string text;
  std::set<std::string> steps_given;
  for (const Alike& line : fold_alike(validation.checks)) {
    text += fmt::format("{:<18}  {}\n", title_of(line.first->field), result_text(line, style));
    const std::string& step = line.first->reason.next_step;
    if (!step.empty() && steps_given.insert(step).second)
      text += fmt::format("  next: {}\n", printable(step));
  }
  return text;
}

std::string step_text(const Measurement& point) {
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
std::string wide_range_text(const Measurement& point) {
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

std::vector<Alike> fold_alike(std::span<const FieldCheck> checks) {
  std::vector<Alike> lines;
  for (const FieldCheck& check : checks) {
    const auto known = std::ranges::find_if(lines, [&](const Alike& line) {
      return line.first->trial == check.trial && line.first->result == check.result &&
             line.first->reason == check.reason;
    });
    Alike& line = known == lines.end() ? lines.emplace_back(Alike{&check}) : *known;
    line.gpus.push_back(check.gpu.index);
    line.lag = std::max(line.lag, check.lag);
  }
  return lines;
}

Tone tone_of(CheckResult result) {
  if (result == CheckResult::passed) return Tone::good;
  return result == CheckResult::failed ? Tone::bad : Tone::doubtful;
}

std::pair<Tone, std::string_view> headline_of(const Validation& validation, int code) {
  if (validation.count(CheckResult::failed) > 0) return {Tone::bad, "the telemetry is wrong"};
  if (!validation.complete || !validation.errors.empty()) return {Tone::bad, "the validation is incomplete"};
  if (code == exit_code::contaminated) return {Tone::doubtful, "another process was in the way"};
  if (validation.count(CheckResult::passed) == 0) return {Tone::doubtful, "nothing was checked"};
  if (code == exit_code::inconclusive)
    return {Tone::doubtful, "a field that was asked for could not be checked"};
  return {Tone::good, validation.count(CheckResult::unsupported) > 0 ? "what could be checked is right"
                                                                     : "the telemetry is right"};
}

std::string counts_text(const Validation& validation) {
  std::vector<std::string> counts;
  for (const auto& [result, name] : names(CheckResult{}))
    if (const long count = validation.count(result); count > 0)
      counts.push_back(fmt::format("{} {}", count, name));
  return join(counts, ", ");
}

std::string render_trial(std::span<const FieldCheck> checks, const Style& style) {
  std::string text;
  for (const Alike& line : fold_alike(checks)) text += fmt::format("  {}\n", result_text(line, style));
  return text;
}

std::string render_validation(const Validation& validation, const Summary& run, const Style& style) {
  if (validation.checks.empty()) return "";
  const auto [tone, headline] = headline_of(validation, exit_code_of(validation, run));
  std::string results = render_results(validation, style);
  for (const auto& warning : validation.warnings) results += render_error({"warning: " + warning}, style);
  return fmt::format("{}gputare: {}{}: {}\n  {} {}\n", results, style.paint(tone, headline),
                     run.simulated ? " (simulated)" : "", counts_text(validation),
                     style.paint(Tone::faint, "record"), printable(run.record));
}

void ProgressPrinter::announce(std::span<const Trial> trials, const Hello& hello, Seconds length) {
  std::set<int> indexes;
  for (const Trial& trial : trials)
    for (const GpuInfo& gpu : hello.gpus)
      if (std::ranges::count(trial.gpus, gpu.uuid) > 0) indexes.insert(gpu.index);
  if (length <= 0s) return;
  write_(
      LineKind::result,
      fmt::format("{} {} on {}{}. It will take about {}.\n",
                  std::ranges::any_of(trials, &Trial::judges) ? "Validating" : "Not validating, only trying",
                  counted(trials.size(), "field"), label_indexes({indexes.begin(), indexes.end()}),
                  is_simulated(hello) ? " (simulated)" : "", rough_length(length)));
}

void ProgressPrinter::begin_trial(const Trial& trial, bool has_steps) {
  trial_ = trial;
  in_trial_ = true;
  if (trial.prints_tags) write_(LineKind::result, fmt::format("&&&& RUNNING {}\n", dvs_tag(trial)));
  if (has_steps && trial.reports)
    write_(LineKind::reading, fmt::format("\n{}: {}\n", style_.paint(Tone::strong, title_of(trial.field)),
                                          describe_plan(trial)));
}

void ProgressPrinter::add(const StepOrdered& step, const GpuInfo& gpu, const Measurement& point) {
  if (std::exchange(step_, step.step) != step.step || std::ranges::count(round_, gpu.index, &Entry::gpu) > 0)
    flush();
  round_.push_back({gpu.index, point});
  if (round_.size() == step.gpus.size()) flush();
}

std::string ProgressPrinter::line_for(std::span<const Entry> alike) const {
  const Measurement& first = alike.front().point;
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

void ProgressPrinter::flush() {
  std::map<std::tuple<Mark, Unit, bool>, std::vector<Entry>> groups;
  for (const Entry& entry : std::exchange(round_, {}))
    groups[{entry.point.mark, entry.point.unit, entry.point.measured.has_value()}].push_back(entry);
  if (!trial_.reports) return;
  for (const auto& [kind, alike] : groups) write_(LineKind::reading, line_for(alike));
}

void ProgressPrinter::finish() {
  if (std::exchange(in_trial_, false) && trial_.prints_tags)
    write_(LineKind::result, fmt::format("&&&& FAILED {}\n", dvs_tag(trial_)));
}

void ProgressPrinter::end_trial(const Trial& trial, std::span<const FieldCheck> checks) {
  in_trial_ = false;
  flush();
  if (trial.reports &&
      std::ranges::any_of(checks, [](const FieldCheck& check) { return check.duration > 0s; }))
    write_(LineKind::reading, render_trial(checks, style_));
  if (!trial.prints_tags) return;
  const auto count = [&](CheckResult result) {
    return std::ranges::count(checks, result, &FieldCheck::result);
  };
  const std::string_view word =
      count(CheckResult::failed) > 0 || std::ranges::any_of(checks, &FieldCheck::load_failed) ? "FAILED"
      : !checks.empty() && count(CheckResult::passed) == std::ssize(checks)                   ? "PASSED"
                                                                                              : "WAIVED";
  write_(LineKind::result, fmt::format("&&&& {} {}\n", word, dvs_tag(trial)));
}

}  // namespace gputare::validate
