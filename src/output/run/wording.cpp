#include "output/run/wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/os/signals.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "judge/verdict/findings.hpp"
#include "output/formats/escape.hpp"

namespace gputare {
namespace {

constexpr std::size_t most_phases_named = 8;
constexpr std::size_t longest_name_shown = 80;
constexpr std::size_t most_lines_of_a_cause = 3;
constexpr std::size_t most_recurrences_shown = 2;

std::string names_text(std::span<const Phase* const> phases) {
  std::vector<std::string> names;
  for (const Phase* phase : phases.first(std::min(phases.size(), most_phases_named)))
    names.push_back(printable(output::shortened(phase->name, longest_name_shown)));
  const std::size_t more = phases.size() - names.size();
  return join(names, ", ") + (more > 0 ? fmt::format(" and {} more", more) : "");
}

}  // namespace

Tone tone_of(Verdict verdict) {
  if (verdict == Verdict::clean) return Tone::good;
  return verdict == Verdict::contaminated ? Tone::bad : Tone::doubtful;
}

Tone tone_of(Effect effect) {
  if (effect == Effect::contaminated) return Tone::bad;
  return effect == Effect::inconclusive ? Tone::doubtful : Tone::faint;
}

std::string meaning_of(Verdict verdict, const Summary& summary) {
  std::string plain = verdict == Verdict::clean          ? "no disturbance was seen"
                      : verdict == Verdict::contaminated ? "do not trust this run's figures"
                                                         : "a disturbance cannot be ruled out";
  if (verdict == Verdict::clean &&
      std::ranges::count(summary.findings, "hidden-processes", &Finding::cause) > 0)
    return plain + ", though other processes are hidden here";
  if (verdict == Verdict::inconclusive && !summary.findings.empty() &&
      summary.findings.front().rule == RuleId::unfinished_work)
    return "the benchmark left work undone";
  const bool has_repeats =
      std::ranges::any_of(summary.phases, [](const Phase& each) { return each.attempts > 1; });
  const auto clean_phases = std::ranges::count(summary.phases, Verdict::clean, &Phase::verdict);
  if (verdict == Verdict::contaminated && (summary.judged_part.empty() || has_repeats) && clean_phases > 0 &&
      clean_phases < std::ssize(summary.phases))
    return "trust only the figures of its clean phases";
  const auto softened = std::ranges::find_if(summary.findings, [&](const Finding& finding) {
    return summary.changed_rules.contains(finding.rule) && default_effect(finding.rule) > Effect::note;
  });
  if (verdict == Verdict::clean && !summary.log && softened != summary.findings.end())
    return "no disturbance was seen, other than what --rule lets pass";
  if (verdict == Verdict::clean && has_repeats) return plain + " in the attempts that count";
  if (!summary.log || summary.gpus.empty()) return plain;
  const std::string seen = in_words(summary.log->seen);
  const std::string unseen = in_words(summary.log->unseen);
  if (seen.empty()) return fmt::format("{}; the log lacks {}", plain, unseen);
  const bool saw_nothing = std::ranges::all_of(summary.findings, [](const Finding& finding) {
    return finding.effect == Effect::note || finding.rule == RuleId::not_logged;
  });
  if (saw_nothing)
    return fmt::format("no disturbance was seen in the log's {}, but it lacks {}", seen, unseen);
  return fmt::format("{}; the log has {}, and lacks {}", plain, seen, unseen);
}

std::string log_text(const LogSummary& log, const Summary& summary) {
  long rows = 0;
  for (const GpuSummary& gpu : summary.gpus) rows += gpu.samples;
  const std::string pace =
      log.interval < 100ms ? fmt::format("{:.0f} ms", log.interval / 1ms) : to_text(log.interval);
  const bool has_pace = rows > std::ssize(summary.gpus);
  return printable(fmt::format(
      "{}, {}{}", log.source.tool, counted(rows, "row"),
      has_pace ? fmt::format(", {}{} apart", log.source.has_times ? "" : "taken to be ", pace) : ""));
}

std::optional<std::string> failure_text(const Summary& summary) {
  if (summary.outcome == Outcome::time_limit) return "the command was stopped at its --time-limit";
  if (summary.command_signal) return "the command was ended by " + describe_signal(*summary.command_signal);
  if (summary.command_exit_code.value_or(0) == 0) return std::nullopt;
  return fmt::format("the command failed with exit code {}", summary.command_exit_code.value_or(0));
}

Seconds command_length(const Summary& summary) {
  return std::max(summary.command_duration, summary.duration).value_or(0s);
}

std::vector<const Phase*> spoiled_phases(const Summary& summary) {
  std::vector<const Phase*> spoiled;
  for (const Verdict verdict : {Verdict::contaminated, Verdict::inconclusive})
    for (const Phase& phase : summary.phases)
      if (phase.verdict == verdict) spoiled.push_back(&phase);
  return spoiled;
}

std::string phases_text(const Summary& summary) {
  const auto spoiled = spoiled_phases(summary);
  const std::string all = counted(summary.phases.size(), "phase");
  if (spoiled.empty()) return fmt::format("none of {} was disturbed", all);
  std::vector<const Phase*> disturbed;
  std::vector<const Phase*> doubtful;
  std::vector<const Phase*> failed;
  for (const Phase* phase : spoiled) {
    const bool has_failed = phase->findings.front().rule == RuleId::unfinished_work;
    (has_failed ? failed : phase->verdict == Verdict::contaminated ? disturbed : doubtful).push_back(phase);
  }
  std::vector<std::string> clauses;
  const auto add = [&](std::span<const Phase* const> phases, std::string_view what) {
    if (phases.empty()) return;
    const std::string whole = clauses.empty() ? "of " + all : "more";
    clauses.push_back(fmt::format("{} {} {}: {}", phases.size(), whole, what, names_text(phases)));
  };
  add(disturbed, disturbed.size() == 1 ? "was disturbed" : "were disturbed");
  add(doubtful, "may have been disturbed");
  add(failed, "failed");
  return join(clauses, "; ");
}

std::string reasons_text(const Phase& phase) {
  std::vector<std::string> rules;
  for (const Finding& finding : phase.findings)
    if (finding.effect != Effect::note && std::ranges::count(rules, name_of(finding.rule)) == 0)
      rules.emplace_back(name_of(finding.rule));
  return join(rules, ", ");
}

std::string FoldedFinding::text(const Places& places) const {
  std::string message = printable(first->message);
  const std::string all = places.label(spots);
  if (all.empty()) return message;
  if (!wordings_differ) return fmt::format("{}: {}", all, message);
  return fmt::format("{}: {}; likewise {}", places.label(std::span{spots}.first(1)), message,
                     places.label(std::span{spots}.subspan(1)));
}

std::vector<FoldedFinding> fold_findings(const std::vector<Finding>& findings, const Places& places) {
  std::vector<FoldedFinding> lines;
  std::map<std::tuple<RuleId, Effect, std::string, std::size_t>, std::size_t> line_of;
  const Finding* previous = nullptr;
  // The findings of one cause and place follow each other, in order of time.
  std::size_t earlier = 0;
  for (const Finding& finding : findings) {
    const auto kind = [](const Finding& each) {
      return std::tie(each.rule, each.effect, each.cause, each.node, each.gpu);
    };
    const bool recurs =
        previous != nullptr && kind(*previous) == kind(finding) && previous->start < finding.start;
    earlier = recurs ? earlier + 1 : 0;
    previous = &finding;
    const auto [known, is_new] = line_of.try_emplace(
        {finding.rule, finding.effect, finding.cause, std::min(earlier, most_lines_of_a_cause - 1)},
        lines.size());
    FoldedFinding& line = is_new ? lines.emplace_back(FoldedFinding{&finding}) : lines[known->second];
    if (earlier >= most_lines_of_a_cause) {
      if (kind(*line.first) == kind(finding)) line.recurrences.push_back(&finding);
      continue;
    }
    line.wordings_differ = line.wordings_differ || finding.message != line.first->message;
    const GpuInfo* const gpu = finding.gpu ? places.find(finding.node, *finding.gpu) : nullptr;
    line.spots.push_back({finding.node, gpu != nullptr ? std::optional{gpu->index} : std::nullopt});
  }
  return lines;
}

std::string when_text(const Finding& finding, const Summary& summary) {
  if (finding.end - finding.start >= command_length(summary) * 0.95) return "";
  const std::string start = to_text(finding.start);
  if (start == to_text(finding.end)) return fmt::format(" (at {})", start);
  return fmt::format(" ({} to {})", start, to_text(finding.end));
}

std::string when_text(const FoldedFinding& line, const Summary& summary) {
  if (line.recurrences.empty()) return when_text(*line.first, summary);
  const auto times = [](const Finding* each) {
    return fmt::format("{} to {}", to_text(each->start), to_text(each->end));
  };
  std::vector<std::string> again;
  for (const Finding* each :
       std::span{line.recurrences}.first(std::min(line.recurrences.size(), most_recurrences_shown)))
    again.push_back(times(each));
  if (const std::size_t more = line.recurrences.size() - again.size(); more > 0)
    again.push_back(counted(more, "more time"));
  return fmt::format(" ({}; likewise {})", times(line.first), join(again, ", "));
}

std::string stretches_text(std::span<const Stretch> stretches) {
  if (stretches.empty()) return "";
  return fmt::format("{}{} to {}",
                     stretches.size() > 1 ? fmt::format("{} stretches from ", stretches.size()) : "",
                     to_text(stretches.front().start), to_text(stretches.back().end));
}

std::optional<std::string> window_remark(const Summary& summary) {
  if (!summary.window || !summary.duration || summary.window->basis == WindowBasis::times)
    return std::nullopt;
  return fmt::format(
      "the result's duration, back from {}: good to {}, if the client saved it as soon as it had finished",
      summary.window->basis == WindowBasis::date ? "its date" : "when its file was written",
      to_text(uncertainty_of(summary.window->basis)));
}

std::string energy_remarks(const Energy& energy) {
  std::string remark = printable(energy.remark.value_or(""));
  if (!energy.amount) return remark;
  const bool by_counter = energy.method == EnergyMethod::counter;
  std::string text = by_counter ? "by the energy counter" : "by integrating power";
  if (const auto other = by_counter ? energy.integrated : energy.counted; other && energy.amount->value > 0)
    text += fmt::format(" ({}: {}, {:+.1f}%)", by_counter ? "integrated power" : "the counter",
                        to_text(*other), (*other / *energy.amount - 1) * 100);
  return remark.empty() ? text : text + "; " + remark;
}

std::string brief_energy_text(const Energy& energy) {
  if (!energy.amount) return "unknown";
  return (energy.remark ? "about " : "") + to_text(*energy.amount);
}

std::string metric_text(double value, const std::string& unit) {
  const bool is_large = std::abs(value) >= 1e5 && std::abs(value) < 1e15;
  return (is_large ? fmt::format("{:.0f}", value) : fmt::format("{:.6g}", value)) +
         (unit.empty() ? "" : " " + printable(unit));
}

std::string metric_value_text(const Metric& metric) {
  return metric.value ? metric_text(*metric.value, metric.unit) : "missing";
}

JudgedGpus::JudgedGpus(const Summary& summary) {
  for (const GpuSummary& gpu : summary.gpus) gpus_.try_emplace({gpu.node, gpu.info.uuid}, &gpu);
}

const GpuSummary* JudgedGpus::find(std::string_view node, std::string_view uuid) const {
  const auto found = gpus_.find({node, uuid});
  return found == gpus_.end() ? nullptr : found->second;
}

}  // namespace gputare
