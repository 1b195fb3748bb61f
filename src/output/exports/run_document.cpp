#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "output/exports/run_exports.hpp"
#include "output/exports/timeline_block.hpp"
#include "output/run_wording.hpp"

namespace gputare::output {
namespace {

constexpr std::size_t most_callouts = 4;
constexpr std::size_t most_key_metrics = 3;

void set_verdict(Document& document, const Summary& summary) {
  document.tone = Tone::bad;
  if (!summary.verdict) {
    const bool was_not_ready = summary.outcome == Outcome::not_ready && summary.gate;
    document.headline = was_not_ready ? "Not ready" : "No result";
    document.explanation = was_not_ready ? fmt::format("After {} the command was not started.",
                                                       to_text(summary.gate.value_or(GateEnded{}).waited))
                                         : "The command was not started.";
    return;
  }
  const Verdict verdict = *summary.verdict;
  const auto failure = failure_text(summary);
  if (!failure && !summary.restore_error) {
    document.headline = capitalized(name_of(verdict));
    document.explanation = capitalized(meaning_of(verdict, summary)) + '.';
    document.tone = tone_of(verdict);
    return;
  }
  document.headline = summary.restore_error ? "A setting was left changed" : "The command failed";
  document.explanation = fmt::format("{}The verdict is {}: {}.", failure ? capitalized(*failure) + ". " : "",
                                     name_of(verdict), meaning_of(verdict, summary));
}

void add_problems(Document& document, const Summary& summary, const Places& places) {
  for (const auto& error : {summary.restore_error, summary.error})
    if (error) document.blocks.emplace_back(Paragraph{error->what, Tone::bad, error->next_step});
  Table problems{{{"Where"}, {"What"}, {"Next"}}};
  if (summary.restore_errors.size() > 1) {
    problems.rows.reserve(summary.restore_errors.size());
    for (const auto& [node, error] : summary.restore_errors)
      problems.rows.push_back({node, error.what, error.next_step});
  }
  if (summary.gate && !summary.verdict) {
    for (const Blocker& blocker : summary.gate->blockers) {
      const std::string node = blocker.node.value_or("");
      problems.rows.push_back({gpu_label(places, node, blocker.gpu), blocker.message, blocker.next_step});
    }
  }
  document.blocks.emplace_back(std::move(problems));
}

/// Adds the gravest findings as call-outs, and returns a table of the others.
Table add_callouts(Document& document, const Summary& summary, const Places& places) {
  Table others{{{"Rule"}, {"Effect"}, {"What was seen"}, {"Next"}}};
  std::set<std::string> steps_given;
  std::size_t callouts = 0;
  for (const FoldedFinding& line : fold_findings(summary.findings, places)) {
    const Finding& finding = *line.first;
    const std::string rule{name_of(finding.rule)};
    const std::string text = line.text(places) + when_text(finding, summary);
    const std::string step = steps_given.insert(finding.next_step).second ? finding.next_step : "";
    if (finding.effect != Effect::note && ++callouts <= most_callouts) {
      document.blocks.emplace_back(
          Paragraph{fmt::format("{}: {}", rule, text), tone_of(finding.effect), step});
    } else {
      others.rows.push_back(
          {rule, {std::string{name_of(finding.effect)}, tone_of(finding.effect)}, text, step});
    }
  }
  return others;
}

KeyFigures key_figures(const Summary& summary) {
  KeyFigures metrics;
  const std::size_t shown = summary.metrics.size() <= most_key_metrics ? summary.metrics.size() : 0;
  metrics.items.reserve(shown + 3);
  for (const Metric& metric : std::span{summary.metrics}.first(shown))
    metrics.items.push_back(
        {metric.name, metric_value_text(metric),
         metric.error ? metric.error->what : fmt::format("{} is better", name_of(metric.better))});
  if (!summary.duration) return metrics;
  metrics.items.push_back({"Time", to_text(*summary.duration),
                           summary.judged_part.empty()
                               ? ""
                               : fmt::format("judged: {}, of {}", stretches_text(summary.judged_part),
                                             to_text(command_length(summary)))});
  metrics.items.push_back({"Energy", summary.energy.amount ? to_text(*summary.energy.amount) : "unknown",
                           energy_remarks(summary.energy)});
  std::set<std::string> models;
  for (const GpuSummary& gpu : summary.gpus) models.insert(gpu.info.name);
  metrics.items.push_back(
      {"GPUs judged", fmt::to_string(summary.gpus.size()),
       join(std::vector(models.begin(), models.end()), ", ") +
           (summary.nodes.size() > 1 ? fmt::format(", on {} nodes", summary.nodes.size()) : "")});
  return metrics;
}

Table metrics_table(const Summary& summary) {
  Table table{{{"Metric"}, {"Value", true}, {"Better"}, {"Remark"}}};
  if (summary.metrics.size() <= most_key_metrics) return table;
  table.rows.reserve(summary.metrics.size());
  for (const Metric& metric : summary.metrics)
    table.rows.push_back(
        {metric.name,
         {metric_value_text(metric), metric.value ? std::nullopt : std::optional{Tone::doubtful}},
         std::string{name_of(metric.better)},
         metric.error ? metric.error->what : ""});
  return table;
}

Table phases_table(const Summary& summary) {
  Table table{{{"Phase"}, {"When"}, {"Time", true}, {"Energy", true}, {"Measured"}}};
  table.rows.reserve(summary.phases.size());
  for (const Phase& phase : summary.phases)
    table.rows.push_back({phase.name, stretches_text(phase.stretches), to_text(phase.duration),
                          phase.energy.amount ? to_text(*phase.energy.amount) : "unknown",
                          energy_remarks(phase.energy)});
  return table;
}

}  // namespace

void add_timelines(Document& document, const JudgedRun& run) {
  if (run.timeline.gpus.empty()) return;
  document.blocks.emplace_back(Heading{"Timelines"});
  document.blocks.emplace_back(timeline_block(run.summary, run.timeline));
}

Document run_document(const JudgedRun& run) {
  const Summary& summary = run.summary;
  const Places places{summary};
  Document document{.title = summary.log ? "gputare report" : "gputare run", .simulated = summary.simulated};
  set_verdict(document, summary);
  add_problems(document, summary, places);
  Table other_findings = add_callouts(document, summary, places);
  const bool all_are_notes = std::ranges::all_of(
      other_findings.rows, [](const std::vector<Cell>& row) { return row.at(1).tone == Tone::faint; });
  if (!summary.command.empty()) document.blocks.emplace_back(Code{shell_words(summary.command)});
  document.blocks.emplace_back(key_figures(summary));
  add_timelines(document, run);
  add_section(document, all_are_notes ? "Notes" : "Further findings", std::move(other_findings));
  add_section(document, "Metrics", metrics_table(summary));
  add_section(document, "Phases", phases_table(summary));
  add_conditions(document, run);
  return document;
}

}  // namespace gputare::output
