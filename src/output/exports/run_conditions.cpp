#include <fmt/format.h>

#include <array>
#include <ctime>
#include <map>

#include "base/node_list.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "output/exports/run_exports.hpp"
#include "output/run_wording.hpp"

namespace gputare::output {
namespace {

template <class T>
std::string text_or_dash(const std::optional<T>& quantity) {
  return quantity ? to_text(*quantity) : "-";
}

std::string utc_text(Seconds unix_time) {
  constexpr double year_9999 = 2.5e11;
  const bool is_a_date = unix_time.count() > 0 && unix_time.count() < year_9999;
  if (!is_a_date) return "";
  const auto whole = static_cast<std::time_t>(unix_time.count());
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(),
          std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S UTC", ::gmtime_r(&whole, &parts))};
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
  facts.add("Git commit", source.header.git_commit.value_or(""));
  facts.add("Run id", summary.run_id);
  const std::size_t records = summary.merged_records.size();
  facts.add("Record", summary.record +
                          (records > 1 ? fmt::format(" and {} more, of one step's tasks", records - 1) : ""));
  facts.add("Earlier attempts", join(summary.earlier_records, ", "));
  return std::move(facts).finish();
}

}  // namespace

void add_conditions(Document& document, const JudgedRun& run) {
  if (run.summary.run_id.empty() && run.summary.gpus.empty()) return;
  const Places places{run.summary};
  document.blocks.emplace_back(Heading{"Conditions"});
  document.blocks.emplace_back(gpus_table(run.summary, places));
  document.blocks.emplace_back(profiles_table(run.summary, places));
  document.blocks.emplace_back(facts_table(run));
}

}  // namespace gputare::output
