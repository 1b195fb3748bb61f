// Reads as much of a summary as a history needs, and makes a run of a summary.

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/quantity_text.hpp"
#include "base/stats/statistics.hpp"
#include "base/text.hpp"
#include "commands/compare/figures.hpp"
#include "commands/experiment/experiment.hpp"
#include "commands/history/json_cursor.hpp"
#include "commands/history/runs.hpp"

namespace gputare::history {
namespace {

template <class Unit>
std::optional<Unit> quantity_at(JsonCursor& json) {
  const auto number = json.number();
  return number ? std::optional{Unit{*number}} : std::nullopt;
}

std::optional<std::string> text_at(JsonCursor& json) {
  return json.peek() == '"' ? std::optional{json.text()} : std::nullopt;
}

std::optional<int> code_at(JsonCursor& json) { return parse_integer<int>(json.skip()); }

std::optional<Error> error_at(JsonCursor& json) {
  std::optional<Error> error;
  json.members([&](Text key) {
    if (key == "message") error = {json.text()};
  });
  return error;
}

/// A rule that a later release has added is taken for a gap, which keeps its effect and its message.
std::vector<Finding> findings_at(JsonCursor& json) {
  std::vector<Finding> findings;
  json.items([&] {
    Finding& finding = findings.emplace_back();
    json.members([&](Text key) {
      if (key == "rule") finding.rule = from_name<RuleId>(json.text()).value_or(finding.rule);
      if (key == "effect") finding.effect = from_name<Effect>(json.text()).value_or(Effect::inconclusive);
      if (key == "message") finding.message = json.text();
    });
  });
  return findings;
}

void read_phase(JsonCursor& json, Phase& phase) {
  json.members([&](Text key) {
    if (key == "name") phase.name = json.text();
    if (key == "verdict") phase.verdict = from_name<Verdict>(json.text()).value_or(Verdict::inconclusive);
    if (key == "clock_mean_mhz") phase.conditions.clock_mean = quantity_at<Megahertz>(json);
    if (key == "findings") phase.findings = findings_at(json);
  });
}

void read_settings(JsonCursor& json, GpuSettings& settings) {
  json.members([&](Text key) {
    if (key == "clock_mhz") settings.clock = quantity_at<Megahertz>(json);
    if (key == "named_clock") settings.named_clock = from_name<NamedClock>(json.text());
    if (key == "memory_clock_mhz") settings.memory_clock = quantity_at<Megahertz>(json);
    if (key == "power_limit_watts") settings.power_limit = quantity_at<Watts>(json);
    if (key == "vboost") settings.vboost = code_at(json);
  });
}

void read_gpu(JsonCursor& json, GpuSummary& gpu) {
  json.members([&](Text key) {
    if (key == "uuid") gpu.info.uuid = json.text();
    if (key == "name") gpu.info.name = json.text();
    if (key == "driver_version") gpu.driver = text_at(json);
    if (key == "power_limit_watts") gpu.power_limit = quantity_at<Watts>(json);
    if (key == "lock_mhz") gpu.lock = quantity_at<Megahertz>(json);
    if (key == "settings") read_settings(json, gpu.settings);
    if (key == "clock_median_mhz") gpu.clock_median = quantity_at<Megahertz>(json);
  });
}

void read_details(JsonCursor& json, Metric& metric) {
  json.members([&](Text key) {
    if (key == "name") metric.name = json.text();
    if (key == "unit") metric.unit = json.text();
    if (key == "better") metric.better = from_name<Better>(json.text()).value_or(Better::lower);
    if (key == "error") metric.error = error_at(json);
  });
}

/// The values are those of `metrics`, so that a summary which a script has cut down to that key still counts.
void add_details(Summary& summary, std::vector<Metric> details) {
  const bool has_undone_work =
      std::ranges::count(summary.findings, RuleId::unfinished_work, &Finding::rule) > 0;
  std::unordered_map<std::string, Metric*> by_name;
  if (!std::ranges::equal(details, summary.metrics, {}, &Metric::name, &Metric::name))
    for (Metric& metric : summary.metrics) by_name.emplace(metric.name, &metric);
  for (std::size_t at = 0; at < details.size() && !summary.metrics.empty(); ++at) {
    Metric* const metric = by_name.empty() ? &summary.metrics[at] : by_name[details[at].name];
    if (metric == nullptr) continue;
    details[at].value = metric->value;
    details[at].grounds = Grounds::wording;
    if (details[at].error && has_undone_work) details[at].flaw = Flaw::unfinished_work;
    *metric = std::move(details[at]);
  }
}

// Each of these reads the value of `key`, if that is one of its own.

void read_ending(Text key, JsonCursor& json, Summary& summary) {
  if (key == "outcome") summary.outcome = from_name<Outcome>(json.text()).value_or(Outcome::error);
  if (key == "exit_code") summary.exit_code = code_at(json).value_or(exit_code::error);
  if (key == "command_signal") summary.command_signal = code_at(json);
  if (key == "error" && json.peek() == '{') summary.error = error_at(json);
  if (key == "restore_error") summary.restore_error = error_at(json);
  if (key == "findings") summary.findings = findings_at(json);
}

void read_identity(Text key, JsonCursor& json, Summary& summary) {
  Provenance& provenance = summary.provenance;
  if (key == "simulated") summary.simulated = json.truth().value_or(false);
  if (key == "run_id") summary.run_id = json.text();
  if (key == "command" && json.peek() == '[') json.items([&] { summary.command.push_back(json.text()); });
  if (key == "commit") provenance.commit = text_at(json);
  if (key == "dirty") provenance.dirty = json.truth();
  if (key == "start_unix_seconds") provenance.start = quantity_at<Seconds>(json);
  if (key == "labels") json.members([&](Text name) { provenance.labels[std::string{name}] = json.text(); });
}

void read_conditions(Text key, JsonCursor& json, Summary& summary) {
  if (key == wall_time) summary.duration = quantity_at<Seconds>(json);
  if (key == gpu_energy) summary.energy.amount = quantity_at<Joules>(json);
  if (key == "phases") json.items([&] { read_phase(json, summary.phases.emplace_back()); });
  if (key == "gpus") json.items([&] { read_gpu(json, summary.gpus.emplace_back()); });
}

/// Returns false for an object that is no summary of a run. If it lists runs, as that of `gputare report` on
/// several records does, `read_runs` is called at the list.
bool read_summary(JsonCursor& json, Summary& summary, const auto& read_runs) {
  std::vector<Metric> details;
  bool has_verdict = false;
  bool has_metrics = false;
  json.members([&](Text key) {
    if (key == "verdict") {
      has_verdict = true;
      summary.verdict = from_name<Verdict>(json.text());
    } else if (key == "metrics" && json.peek() == '{') {
      has_metrics = true;
      json.members([&](Text name) { summary.metrics.push_back({std::string{name}, json.number()}); });
    }
    if (key == "metric_details") json.items([&] { read_details(json, details.emplace_back()); });
    if (key == "runs" && json.peek() == '[') read_runs();
    read_ending(key, json, summary);
    read_identity(key, json, summary);
    read_conditions(key, json, summary);
  });
  add_details(summary, std::move(details));
  return has_verdict && has_metrics;
}

/// The different texts that `describe` gives of the run's GPUs.
std::string of_all_gpus(const Summary& summary, const auto& describe) {
  std::set<std::string> texts;
  for (const GpuSummary& gpu : summary.gpus) texts.insert(describe(gpu));
  texts.erase("");
  return join(std::vector<std::string>{texts.begin(), texts.end()}, " + ");
}

Setup setup_of(const Summary& summary, bool used_a_gpu) {
  Setup setup{.labels = summary.provenance.labels};
  setup.model = of_all_gpus(summary, [](const GpuSummary& gpu) { return gpu.info.name; });
  if (used_a_gpu && summary.gpus.size() > 1)
    setup.model = fmt::format("{} x {}", summary.gpus.size(), setup.model);
  setup.settings = of_all_gpus(summary, [](const GpuSummary& gpu) {
    GpuSettings settings = gpu.settings;
    if (!settings.locks_clock()) settings.clock = gpu.lock;
    return settings.any() ? to_text(settings) : "";
  });
  return setup;
}

Circumstances circumstances_of(const Summary& summary) {
  return {
      .driver = of_all_gpus(summary, [](const GpuSummary& gpu) { return gpu.driver.value_or(""); }),
      .gpus = of_all_gpus(summary, [](const GpuSummary& gpu) { return gpu.info.uuid; }),
      .power_limit = of_all_gpus(
          summary, [](const GpuSummary& gpu) { return gpu.power_limit ? to_text(*gpu.power_limit) : ""; }),
      .command = command_text(summary.command)};
}

std::optional<Megahertz> clock_of(const Summary& summary) {
  Mean clock;
  for (const GpuSummary& gpu : summary.gpus)
    if (gpu.clock_median) clock.add(gpu.clock_median->value, 1);
  const auto mean = clock.value();
  return mean ? std::optional{Megahertz{*mean}} : std::nullopt;
}

Use use_of(Verdict verdict) {
  if (verdict == Verdict::clean) return Use::counted;
  return verdict == Verdict::contaminated ? Use::contaminated : Use::inconclusive;
}

}  // namespace

StoredRun run_of(const Summary& summary, std::span<const std::string> picked, Kinds& kinds) {
  // A run that used no GPU lists all that were watched, so their number says nothing.
  const bool used_a_gpu = std::ranges::count(summary.findings, RuleId::gpu_unused, &Finding::rule) == 0;
  StoredRun run{.file = summary.record,
                .id = summary.run_id,
                .time = summary.provenance.start,
                .commit = summary.provenance.commit.value_or(""),
                .dirty = summary.provenance.dirty.value_or(false),
                .simulated = summary.simulated,
                .setup = setup_of(summary, used_a_gpu),
                .circumstances = circumstances_of(summary),
                .use = use_of(summary.verdict.value_or(Verdict::inconclusive))};
  if (const auto halt = halt_at(summary); halt && !has_failed_by_its_cases(summary)) {
    run.use = Use::failed;
    run.reason = halt->error.what;
  } else if (run.use != Use::counted) {
    run.reason = comparing::gravest_finding(summary.findings);
  }

  const comparing::RunFigures figures{summary};
  const auto clock_of_run = clock_of(summary);
  const auto add = [&](const Metric& metric) {
    const auto better = metric.grounds != Grounds::none ? std::optional{metric.better} : std::nullopt;
    const Phase* const phase = figures.phase_of(metric.name);
    Figure figure{.kind = kinds.find(metric.name, metric.unit, better),
                  .value = metric.value,
                  .use = run.use == Use::failed ? run.use : use_of(figures.verdict_of(metric.name)),
                  .clock = phase != nullptr ? phase->conditions.clock_mean : clock_of_run};
    if (figure.use == Use::failed) {
      figure.reason = run.reason;
    } else if (!metric.value && figure.use != Use::contaminated) {
      figure.use = Use::failed;
      figure.reason = metric.error.value_or(Error{"it has no value"}).what;
    } else if (figure.use != Use::counted) {
      figure.reason = figures.objection_to(metric.name);
    }
    run.figures.push_back(std::move(figure));
  };
  run.figures.reserve(summary.metrics.size());
  for (const Metric& metric : summary.metrics) add(metric);
  for (const std::string_view own : {wall_time, gpu_energy}) {
    const bool is_the_default = own == wall_time && summary.metrics.empty() && run.use != Use::failed;
    if ((is_the_default || std::ranges::count(picked, own) > 0) &&
        std::ranges::count(summary.metrics, own, &Metric::name) == 0)
      add(*figures.find(own));
  }
  return run;
}

Result<> read_summaries(std::string_view text, const std::string& file, std::span<const std::string> picked,
                        Store& store) {
  constexpr std::size_t most_damaged = 20;
  const std::size_t earlier_runs = store.runs.size();
  std::vector<std::pair<std::size_t, std::string>> damaged;
  for (JsonCursor json{text}; !json.is_at_end() && damaged.size() < most_damaged;) {
    const std::size_t start = json.place();
    Summary summary;
    const auto read = [&](const auto& read_runs) {
      const std::size_t place = json.place();
      const std::size_t runs_before = store.runs.size();
      summary = {.outcome = Outcome::judged, .complete = true};
      const bool is_a_summary =
          json.peek() == '{' ? read_summary(json, summary, read_runs) : json.skip().empty();
      if (is_a_summary) {
        summary.record = file;
        store.runs.push_back(run_of(summary, picked, store.kinds));
      } else if (store.runs.size() == runs_before && damaged.size() < most_damaged) {
        damaged.emplace_back(place, "it is not the summary of a run");
      }
    };
    const auto read_list = [&] { json.items([&] { read([] {}); }); };
    try {
      json.peek() == '[' ? read_list() : read(read_list);
    } catch (const JsonCursor::Damage& damage) {
      json = JsonCursor{text, std::min(text.find("\n{", start), text.size())};
      if (summary.provenance.start || json.is_at_end())
        store.damaged.push_back(damaged_run(file, summary.run_id, summary.provenance));
      damaged.emplace_back(start, damage.what());
    }
  }
  if (store.runs.size() == earlier_runs)
    return fail(damaged.empty() ? "it has no runs" : damaged.front().second);
  for (const auto& [place, what] : damaged)
    store.troubles.push_back({fmt::format("cannot read line {} of {}: {}",
                                          std::ranges::count(text.substr(0, place), '\n') + 1, file, what)});
  if (damaged.size() >= most_damaged)
    store.troubles.push_back({fmt::format("the rest of {} is not read, after so much damage", file)});
  return {};
}

}  // namespace gputare::history
