#include "commands/validate/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/quantity_text.hpp"
#include "base/text.hpp"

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

}  // namespace gputare::validate
