#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <span>

#include "commands/compare/analysis.hpp"
#include "commands/compare/figures.hpp"
#include "commands/compare/output.hpp"
#include "output/formats/csv.hpp"

namespace gputare::comparing {
namespace {

using output::Plot;

constexpr std::size_t most_intervals_drawn = 40;
constexpr std::size_t most_measures_drawn = 4;

double as_change(double ratio) { return (ratio - 1) * 100; }

Plot interval_plot(const Comparison& comparison, std::span<const Contrast* const> contrasts) {
  const double threshold = comparison.threshold.value * 100;
  Plot plot{.title = "The change against A, with its interval",
            .x = {"Change (%)"},
            .series = {{}},
            .lines = {{Plot::On::x, 0, "A"}},
            .bands = {{Plot::On::x, {-threshold, threshold}, "threshold"}}};
  for (const Contrast* const contrast : contrasts.first(std::min(contrasts.size(), most_intervals_drawn))) {
    Plot::Point point{.x = as_change(contrast->estimate.ratio()),
                      .y = static_cast<double>(plot.y.categories.size()),
                      .label = describe_change(comparison, *contrast),
                      .tone = tone_of(contrast->change)};
    if (contrast->interval)
      point.x_interval = {as_change(contrast->interval->low), as_change(contrast->interval->high)};
    plot.series.front().points.push_back(std::move(point));
    plot.y.categories.push_back(fmt::format("{}: {}", comparison.sides[contrast->side].name,
                                            title_of(comparison.measures[contrast->measure])));
  }
  return plot;
}

Plot order_plot(const Comparison& comparison, const ComparedMetric& measure) {
  Plot plot{.title = "Each run: " + title_of(measure),
            .x = {"Run"},
            .y = {title_of(measure) + (measure.unit.empty() ? "" : fmt::format(" ({})", measure.unit))}};
  for (const Side& side : comparison.sides) plot.series.push_back({side.name});
  Plot::Series others{"not counted"};
  for (double place = 1; const ComparedRun& trial : comparison.trials) {
    const bool counts = trial.counts_for(measure.name);
    if (const auto value = metric_in(trial.summary, measure.name))
      (counts ? plot.series[trial.side] : others)
          .points.push_back({.x = place,
                             .y = *value,
                             .label = Path{trial.summary.record}.filename(),
                             .tone = counts ? std::nullopt : std::optional{Tone::faint}});
    ++place;
  }
  if (!others.points.empty()) plot.series.push_back(std::move(others));
  return plot;
}

std::string use_text(const ComparedRun& trial) {
  std::vector<std::string> dropped;
  dropped.reserve(trial.left_out.size());
  for (const auto& [metric, reason] : trial.left_out) dropped.push_back(metric);
  return fmt::format("{}{}{}{}", name_of(trial.use), trial.is_partial ? ", a repeat of some cases" : "",
                     dropped.empty() ? "" : ", but for " + list_of(dropped),
                     trial.reason.empty() ? "" : ": " + trial.reason);
}

Table run_table(const Comparison& comparison, const ComparedMetric* measure) {
  Table table{{{"Record"},
               {"Side"},
               {measure != nullptr ? title_of(*measure) : "Figure", true},
               {"Verdict"},
               {"Use"}}};
  for (const ComparedRun& trial : comparison.trials) {
    const Summary& run = trial.summary;
    const auto value = measure != nullptr ? metric_in(run, measure->name) : std::nullopt;
    table.rows.push_back({comparison.is_paired() ? Path{run.record}.filename().native() : run.record,
                          comparison.sides[trial.side].name,
                          value ? metric_text(*measure, *value) : "-",
                          {std::string{run.verdict ? name_of(*run.verdict) : "-"},
                           run.verdict == Verdict::contaminated ? std::optional{Tone::bad} : std::nullopt},
                          use_text(trial)});
  }
  return table;
}

Table set_up_table(const Comparison& comparison) {
  Table table{{{"Side"}, {"GPU"}, {"Settings"}, {"Unlike A"}}};
  for (const Side& side : comparison.sides) {
    std::string differences;
    for (const Difference& difference : side.differences)
      differences += (differences.empty() ? "" : "; ") + difference.message;
    table.rows.push_back({side.name, either_of(side.conditions.models), either_of(side.conditions.settings),
                          differences.empty() ? Cell{"-"} : Cell{differences, Tone::doubtful}});
  }
  return table;
}

output::Document opening_of(const Comparison& comparison, const Contrast* gravest) {
  output::Document page{"gputare compare", "No result", Tone::bad, "", comparison.simulated};
  if (gravest == nullptr && comparison.has_rows()) {
    page.headline = tally_of(comparison);
    page.tone = Tone::doubtful;
  }
  if (gravest != nullptr) {
    page.headline = comparison.contrasts.size() + comparison.uncompared.size() > 1
                        ? tally_of(comparison)
                        : fmt::format("{}: {}", output::capitalized(std::string{name_of(gravest->change)}),
                                      describe_change(comparison, *gravest));
    page.tone = tone_of(gravest->change);
    page.explanation = describe(comparison, *gravest) + '.';
  }
  const auto trouble = comparison.failure ? comparison.failure->error : comparison.doubt;
  if (!trouble) return page;
  page.tone = comparison.verdict == Verdict::inconclusive ? Tone::doubtful : Tone::bad;
  if (comparison.verdict) page.headline = output::capitalized(std::string{name_of(*comparison.verdict)});
  if (comparison.was_cut_short && gravest != nullptr) page.headline = "Not finished";
  page.blocks.emplace_back(output::Paragraph{trouble->what, page.tone, trouble->next_step});
  return page;
}

output::Document page_of(const Comparison& comparison) {
  const auto contrasts = gravest_first(comparison);
  auto page = opening_of(comparison, contrasts.empty() ? nullptr : contrasts.front());
  auto& blocks = page.blocks;
  for (const Error& note : comparison.notes)
    blocks.emplace_back(output::Paragraph{note.what, Tone::faint, note.next_step});
  std::vector<const ComparedMetric*> drawn;
  for (const Contrast* const contrast : contrasts)
    if (const auto* const measure = &comparison.measures[contrast->measure];
        drawn.size() < most_measures_drawn && std::ranges::count(drawn, measure) == 0)
      drawn.push_back(measure);
  if (comparison.has_rows()) blocks.emplace_back(contrast_table(comparison));
  if (!contrasts.empty()) {
    blocks.emplace_back(output::Paragraph{output::capitalized(method_of(comparison)) + '.'});
    blocks.emplace_back(interval_plot(comparison, contrasts));
    for (const ComparedMetric* const measure : drawn) blocks.emplace_back(order_plot(comparison, *measure));
    blocks.emplace_back(output::Heading{"The sides"});
    blocks.emplace_back(side_table(comparison));
    blocks.emplace_back(set_up_table(comparison));
  }
  Table left_out{{{"What, and why"}}};
  for (const std::string& line : left_out_lines(comparison)) left_out.add({line});
  output::add_section(page, "Left out", std::move(left_out));
  if (!comparison.trials.empty()) {
    blocks.emplace_back(output::Heading{"The runs"});
    blocks.emplace_back(run_table(comparison, drawn.empty() ? nullptr : drawn.front()));
  }
  return page;
}

output::TestCase trust_case(const Comparison& comparison) {
  output::TestCase trust{
      .group = "compare", .name = "the runs can be trusted", .output_lines = left_out_lines(comparison)};
  for (const ComparedRun& trial : comparison.trials)
    trust.time += trial.summary.command_duration.value_or(0s);
  const int code = comparison.exit_code;
  if (comparison.failure || code == exit_code::contaminated || code == exit_code::inconclusive) {
    trust.result =
        comparison.verdict == Verdict::contaminated ? output::TestResult::failure : output::TestResult::error;
    trust.reason = comparison.failure ? comparison.failure->error : comparison.doubt.value_or(Error{});
  }
  return trust;
}

output::TestReport junit_of(const Comparison& comparison) {
  output::TestSuite suite{.name = "gputare compare", .cases = {trust_case(comparison)}};
  if (comparison.simulated) suite.properties.emplace_back("simulated", "true");
  for (const Side& side : comparison.sides) suite.properties.emplace_back(side.name, side.command);
  for (const Contrast& contrast : comparison.contrasts) {
    const std::string message = describe(comparison, contrast);
    suite.cases.push_back({.group = "compare." + comparison.sides[contrast.side].name,
                           .name = title_of(comparison.measures[contrast.measure]),
                           .result = contrast.change == Change::worse       ? output::TestResult::failure
                                     : contrast.change == Change::undecided ? output::TestResult::skipped
                                                                            : output::TestResult::passed,
                           .reason = {message},
                           .output_lines = {message}});
  }
  for (const Uncompared& row : comparison.uncompared) {
    const auto message = fmt::format("{}: {}", name_of(row.obstacle), describe(comparison, row));
    suite.cases.push_back(
        {.group = "compare." + comparison.sides[row.side].name,
         .name = title_of(comparison.measures[row.measure]),
         .result = row.obstacle == Obstacle::failed ? output::TestResult::error : output::TestResult::skipped,
         .reason = {message},
         .output_lines = {message}});
  }
  return {"gputare compare", suite.cases.front().time, {suite}};
}

void write_csv(const Comparison& comparison, output::Sink& sink) {
  using output::csv_number, output::csv_text;
  std::vector<std::string> shown_metrics;
  for (const ComparedMetric& measure : comparison.measures)
    if (measure.name != wall_time && measure.name != gpu_energy) shown_metrics.push_back(measure.name);
  std::vector<std::string> cells{"record", "side",    "command",          "round",
                                 "use",    "verdict", "duration_seconds", "energy_joules"};
  std::ranges::transform(shown_metrics, std::back_inserter(cells), csv_text);
  sink.write(output::csv_row(cells));
  for (const ComparedRun& trial : comparison.trials) {
    const Summary& run = trial.summary;
    const RunFigures figures{run};
    // Whoever averages the counted rows must not meet a figure that does not count.
    const auto cell_of = [&](std::string_view name, bool counts) {
      const Metric* const metric = figures.find(name);
      return metric != nullptr && (counts || trial.use != RunUse::counted) ? csv_number(metric->value) : "";
    };
    cells = {csv_text(run.record),
             comparison.sides[trial.side].name,
             csv_text(command_text(run.command)),
             csv_number(trial.round),
             csv_text(name_of(trial.use)),
             csv_text(run.verdict ? name_of(*run.verdict) : ""),
             cell_of(wall_time, trial.is_whole_and_undisturbed()),
             cell_of(gpu_energy, trial.is_whole_and_undisturbed())};
    for (const std::string& metric : shown_metrics)
      cells.push_back(cell_of(metric, trial.counts_for(metric)));
    sink.write(output::csv_row(cells));
  }
}

}  // namespace

output::Contents export_contents(const Comparison& comparison) {
  return {.document = [&] { return page_of(comparison); },
          .junit = [&] { return junit_of(comparison); },
          .csv = [&](output::Sink& sink) { return (write_csv(comparison, sink), Result<>{}); }};
}

}  // namespace gputare::comparing
