#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/date_text.hpp"
#include "base/node_list.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "output/formats/escape.hpp"
#include "output/run/exports.hpp"
#include "output/run/wording.hpp"

namespace gputare::output {
namespace {

constexpr std::size_t most_callouts = 4;
constexpr std::size_t most_key_metrics = 3;
/// With names this long, both tables of phases still fit into a pull request's comment.
constexpr std::size_t longest_phase_name = 120;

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
    const std::string text = line.text(places) + when_text(line, summary);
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
  KeyFigures figures;
  const std::size_t shown = summary.metrics.size() <= most_key_metrics ? summary.metrics.size() : 0;
  figures.items.reserve(shown + 3);
  for (const Metric& metric : std::span{summary.metrics}.first(shown))
    figures.items.push_back(
        {metric.name, metric_value_text(metric),
         metric.error ? metric.error->what : fmt::format("{} is better", name_of(metric.better))});
  if (!summary.duration) return figures;
  figures.items.push_back({"Time", to_text(*summary.duration),
                           summary.judged_part.empty()
                               ? ""
                               : fmt::format("judged: {}, of {}", stretches_text(summary.judged_part),
                                             to_text(command_length(summary)))});
  if (const auto remark = window_remark(summary)) figures.items.back().remark += "; " + *remark;
  figures.items.push_back({"Energy", summary.energy.amount ? to_text(*summary.energy.amount) : "unknown",
                           energy_remarks(summary.energy)});
  std::set<std::string> models;
  for (const GpuSummary& gpu : summary.gpus) models.insert(gpu.info.name);
  figures.items.push_back(
      {"GPUs judged", fmt::to_string(summary.gpus.size()),
       join(std::vector(models.begin(), models.end()), ", ") +
           (summary.nodes.size() > 1 ? fmt::format(", on {} nodes", summary.nodes.size()) : "")});
  return figures;
}

template <class T>
std::string text_or_dash(const std::optional<T>& quantity) {
  return quantity ? to_text(*quantity) : "-";
}

/// The metrics that are no phase's.
Table metrics_table(const Summary& summary) {
  Table table{{{"Metric"}, {"Value", true}, {"Better"}, {"Remark"}}};
  if (summary.metrics.size() <= most_key_metrics) return table;
  std::set<std::string_view> phases;
  for (const Phase& phase : summary.phases) phases.insert(phase.name);
  for (const Metric& metric : summary.metrics) {
    if (phases.contains(metric.name) && !metric.error) continue;
    table.rows.push_back(
        {metric.name,
         {metric_value_text(metric), metric.value ? std::nullopt : std::optional{Tone::doubtful}},
         std::string{name_of(metric.better)},
         metric.error ? metric.error->what : ""});
  }
  return table;
}

Table phases_table(const Summary& summary, std::span<const Phase* const> phases) {
  std::map<std::string_view, const Metric*> metrics;
  for (const Metric& metric : summary.metrics) metrics.emplace(metric.name, &metric);
  const bool has_cases =
      std::ranges::any_of(phases, [&](const Phase* each) { return metrics.contains(each->name); });
  Table table{{{"Phase"}, {"Verdict"}, {"When"}, {"Time", true}, {"Clock", true}, {"Energy", true}}};
  const bool is_in_full = summary.phases.size() <= most_phases_in_full;
  if (has_cases) table.columns.push_back({"Value", true});
  if (is_in_full) table.columns.push_back({"Measured"});
  table.rows.reserve(phases.size());
  for (const Phase* phase : phases) {
    std::string verdict{name_of(phase->verdict)};
    if (phase->attempts > 1) verdict += fmt::format(" after {} attempts", phase->attempts);
    if (phase->verdict != Verdict::clean) verdict += ": " + reasons_text(*phase);
    const auto metric = metrics.find(phase->name);
    const std::string value = metric == metrics.end() ? "" : metric_value_text(*metric->second);
    table.rows.push_back(
        {shortened(phase->name, longest_phase_name),
         {verdict, phase->verdict == Verdict::clean ? std::nullopt : std::optional{tone_of(phase->verdict)}},
         stretches_text(phase->stretches),
         to_text(phase->duration),
         text_or_dash(phase->conditions.clock_mean),
         brief_energy_text(phase->energy)});
    if (has_cases) table.rows.back().emplace_back(value);
    if (is_in_full) table.rows.back().emplace_back(energy_remarks(phase->energy));
  }
  return table;
}

void add_spoiled_phases(Document& document, const Summary& summary) {
  const auto spoiled = spoiled_phases(summary);
  if (spoiled.empty()) return;
  document.blocks.emplace_back(Paragraph{phases_text(summary) + '.'});
  document.blocks.emplace_back(phases_table(summary, spoiled));
}

void add_clean_phases(Document& document, const Summary& summary) {
  std::vector<const Phase*> clean;
  for (const Phase& phase : summary.phases)
    if (phase.verdict == Verdict::clean) clean.push_back(&phase);
  add_section(document, clean.size() == summary.phases.size() ? "Phases" : "Clean phases",
              phases_table(summary, clean));
}

std::vector<Cell> gpu_row(const GpuSummary& gpu, const Places& places, Effect gravest) {
  return {{gpu_label(places, gpu.node, gpu.info.uuid),
           gravest > Effect::note ? std::optional{tone_of(gravest)} : std::nullopt},
          gpu.info.name,
          text_or_dash(gpu.lock),
          text_or_dash(gpu.clock_median),
          gpu.clock_min && gpu.clock_max
              ? fmt::format("{:.0f}-{:.0f}", gpu.clock_min->value, gpu.clock_max->value)
              : "-",
          text_or_dash(gpu.busy_mean),
          text_or_dash(gpu.power_mean),
          text_or_dash(gpu.temperature_peak),
          text_or_dash(gpu.memory_peak),
          text_or_dash(gpu.energy.counted),
          text_or_dash(gpu.energy.integrated)};
}

/// A row for each GPU. Those with findings come first.
Table gpus_table(const Summary& summary, const Places& places) {
  std::map<std::pair<std::string, std::string>, Effect> gravest;
  for (const Finding& finding : summary.findings)
    if (finding.gpu) gravest.try_emplace({finding.node, *finding.gpu}, finding.effect);
  Table table{{{"GPU"},
               {"Model"},
               {"Lock", true},
               {"Median clock", true},
               {"Range (MHz)", true},
               {"Busy", true},
               {"Mean power", true},
               {"Peak heat", true},
               {"Peak memory", true},
               {"Energy counter", true},
               {"Integrated power", true}}};
  for (const Effect effect : {Effect::contaminated, Effect::inconclusive, Effect::note}) {
    for (const GpuSummary& gpu : summary.gpus) {
      const auto found = gravest.find({gpu.node, gpu.info.uuid});
      if ((found == gravest.end() ? Effect::note : found->second) == effect)
        table.rows.push_back(gpu_row(gpu, places, effect));
    }
  }
  return table;
}

std::string counter_text(int field, const Sample& means) {
  const auto value = profiling_field(field).get(means);
  if (!value) return "-";
  return is_link_field(field) ? to_text(BytesPerSecond{*value}) : to_text(Ratio{*value});
}

Table profiles_table(const Summary& summary, const Places& places) {
  Table table{{{"GPU"}}};
  for (const TelemetryField& field : profiling_fields) {
    std::string name{field.key.substr(0, std::min(field.key.find("_ratio"), field.key.find("_bytes")))};
    std::ranges::replace(name, '_', ' ');
    table.columns.push_back({std::move(name), true});
  }
  for (const GpuSummary& gpu : summary.gpus) {
    if (!gpu.profile || gpu.profile->opened.error) continue;
    auto& row = table.rows.emplace_back(1, Cell{gpu_label(places, gpu.node, gpu.info.uuid)});
    for (const int field : all_profiling_fields()) row.emplace_back(counter_text(field, gpu.profile->values));
  }
  return table;
}

std::string listed(const std::set<std::string>& items) {
  return join(std::vector(items.begin(), items.end()), "; ");
}

class FactList {
 public:
  void add(std::string label, std::string value) {
    if (!value.empty()) table_.rows.push_back({std::move(label), std::move(value)});
  }
  Table finish() && { return std::move(table_); }

 private:
  Table table_{std::vector<Table::Column>(2)};
};

void add_settings(FactList& facts, const JudgedRun& run) {
  const std::map<std::string, std::string> acronyms{{"ecc", "ECC"}, {"mig", "MIG"}};
  std::set<std::string> made;
  std::set<std::string> xids;
  for (const GpuSummary& gpu : run.summary.gpus) {
    if (gpu.settings.any())
      made.insert(to_text(gpu.settings) + (gpu.settings_adopted ? " (before the run)" : ""));
    for (const int xid : gpu.application_xids) xids.insert(fmt::format("Xid {}", xid));
  }
  facts.add("Set by gputare", listed(made));
  for (const auto& [name, values] : run.timeline.settings) {
    const auto acronym = acronyms.find(name);
    std::string label = acronym == acronyms.end() ? capitalized(name) : acronym->second;
    std::ranges::replace(label, '-', ' ');
    facts.add(std::move(label), listed(values));
  }
  facts.add("A program's faults", listed(xids));
  std::set<std::string> rules;
  for (const auto& [rule, effect] : run.summary.changed_rules)
    rules.insert(fmt::format("{}={}", name_of(rule), name_of(effect)));
  facts.add("Changed rules", listed(rules));
}

Table facts_table(const JudgedRun& run) {
  const Summary& summary = run.summary;
  const Timeline::Source source =
      run.timeline.sources.empty() ? Timeline::Source{} : run.timeline.sources.front();
  FactList facts;
  // A log with no dates counts from 0.
  facts.add("Started", source.began < 24h * 365 ? "" : utc_text(source.began));
  if (summary.gate)
    facts.add("Waited", summary.gate->skipped ? "not at all (--no-wait)" : to_text(summary.gate->waited));
  facts.add(summary.nodes.size() > 1 ? "Nodes" : "Node", node_list(summary.nodes));
  if (summary.log) facts.add("Log", log_text(*summary.log, summary));
  facts.add("Slurm job", source.header.job_id.value_or(""));
  facts.add("Driver", listed(run.timeline.drivers));
  add_settings(facts, run);
  facts.add("Folder", source.header.directory);
  facts.add("Git commit", summary.provenance.commit.value_or("") +
                              (summary.provenance.dirty == true ? ", with uncommitted changes" : ""));
  for (const auto& [key, value] : summary.provenance.labels) facts.add("Label " + key, value);
  facts.add("Run id", summary.run_id);
  const std::size_t records = summary.merged_records.size();
  facts.add("Record", summary.record +
                          (records > 1 ? fmt::format(" and {} more, of one step's tasks", records - 1) : ""));
  facts.add("Earlier attempts", join(summary.earlier_records, ", "));
  return std::move(facts).finish();
}

}  // namespace

Document run_document(const JudgedRun& run) {
  const Summary& summary = run.summary;
  const Places places{summary};
  Document document{.title = summary.log ? "gputare report" : "gputare run", .simulated = summary.simulated};
  set_verdict(document, summary);
  add_problems(document, summary, places);
  add_spoiled_phases(document, summary);
  Table other_findings = add_callouts(document, summary, places);
  const bool all_are_notes = std::ranges::all_of(
      other_findings.rows, [](const std::vector<Cell>& row) { return row.at(1).tone == Tone::faint; });
  if (!summary.command.empty()) document.blocks.emplace_back(Code{shell_words(summary.command)});
  document.blocks.emplace_back(key_figures(summary));
  add_timelines(document, run);
  add_section(document, all_are_notes ? "Notes" : "Further findings", std::move(other_findings));
  add_section(document, "Metrics", metrics_table(summary));
  add_clean_phases(document, summary);
  add_conditions(document, run);
  return document;
}

void add_conditions(Document& document, const JudgedRun& run) {
  if (run.summary.run_id.empty() && run.summary.gpus.empty()) return;
  const Places places{run.summary};
  document.blocks.emplace_back(Heading{"Conditions"});
  document.blocks.emplace_back(gpus_table(run.summary, places));
  document.blocks.emplace_back(profiles_table(run.summary, places));
  document.blocks.emplace_back(facts_table(run));
}

}  // namespace gputare::output
