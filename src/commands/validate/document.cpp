#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "commands/validate/exports.hpp"
#include "commands/validate/text.hpp"

namespace gputare::validate {
namespace {

using output::Plot;

Table results_table(const Validation& validation) {
  Table table{{{"Field"}, {"Result"}, {"GPUs"}, {"Lag", true}, {"Why"}, {"Next"}}};
  const auto lines = fold_alike(validation.checks);
  for (const bool failures : {true, false}) {
    for (const auto& [check, gpus, lag] : lines) {
      if ((check->result == CheckResult::failed) != failures) continue;
      table.rows.push_back({title_of(check->field),
                            {std::string{name_of(check->result)}, tone_of(check->result)},
                            label_indexes(gpus),
                            lag ? fmt::format("{:.1f} s", lag->count()) : "",
                            check->reason.what,
                            check->reason.next_step});
    }
  }
  return table;
}

/// The factor from a field's unit to that of its axis, and the name of the axis's unit.
std::pair<double, std::string_view> axis_unit(Unit unit) {
  switch (unit) {
    case Unit::ratio: return {100, "%"};
    case Unit::bytes: return {0x1p-30, "GiB"};
    case Unit::rate: return {1e-9, "GB/s"};
    case Unit::watts: return {1, "W"};
    case Unit::megahertz: return {1, "MHz"};
    case Unit::count: break;
  }
  return {1, "count"};
}

/// A trial's readings in their order, each GPU a little to the side, over what was accepted.
Plot trial_plot(std::span<const FieldCheck* const> checks) {
  Plot plot{.title = title_of(checks.front()->field), .x = {"Reading"}};
  Plot::Series expected{"expected, and what is accepted"};
  Plot::Series measured{"measured"};
  Plot::Series missed{"missed"};
  for (std::size_t gpu = 0; gpu < checks.size(); ++gpu) {
    double x = 0.6 * ((static_cast<double>(gpu) + 0.5) / static_cast<double>(checks.size()) - 0.5);
    for (const Point& point : checks[gpu]->points) {
      const auto [scale, unit] = axis_unit(point.unit);
      const std::string name = fmt::format("GPU {}, {}", checks[gpu]->gpu.index, name_of(point.role));
      plot.y = {.label = std::string{unit}, .from_zero = true};
      x += 1;
      if (point.expected) {
        Plot::Point& wanted =
            expected.points.emplace_back(Plot::Point{x, *point.expected * scale, {}, {}, name, Tone::faint});
        if (point.least && point.most)
          wanted.y_interval = Plot::Interval{*point.least * scale, *point.most * scale};
      }
      if (!point.measured) continue;
      const bool is_miss = point.mark == Mark::missed;
      (is_miss ? missed : measured)
          .points.push_back({x, *point.measured * scale, {}, {}, name, is_miss ? Tone::bad : Tone::strong});
    }
  }
  plot.series = {std::move(expected), std::move(measured), std::move(missed)};
  std::erase_if(plot.series, [](const Plot::Series& series) { return series.points.empty(); });
  return plot;
}

void add_plots(output::Document& document, const std::map<int, std::vector<const FieldCheck*>>& trials) {
  bool has_heading = false;
  for (const auto& [trial, checks] : trials) {
    Plot plot = trial_plot(checks);
    if (plot.series.empty()) continue;
    if (!std::exchange(has_heading, true))
      document.blocks.emplace_back(output::Heading{"Readings against the load"});
    document.blocks.emplace_back(std::move(plot));
  }
}

}  // namespace

output::Document validation_document(const Validation& validation, output::JudgedRun run) {
  const auto [tone, headline] = headline_of(validation, exit_code_of(validation, run.summary));
  const std::string counts = counts_text(validation);
  output::Document document{"gputare validate", output::capitalized(headline), tone,
                            counts.empty() ? "No field was tried." : counts + '.', run.summary.simulated};
  for (const Error& error : errors_of(validation, run.summary))
    document.blocks.emplace_back(output::Paragraph{error.what, Tone::bad, error.next_step});
  for (const std::string& warning : validation.warnings)
    document.blocks.emplace_back(output::Paragraph{warning, Tone::doubtful});
  document.blocks.emplace_back(results_table(validation));

  std::map<int, std::vector<const FieldCheck*>> trials;
  for (const FieldCheck& check : validation.checks) trials[check.trial].push_back(&check);
  add_plots(document, trials);
  for (const auto& [trial, stretch] : run.timeline.trials)
    if (const auto checks = trials.find(trial); checks != trials.end())
      run.summary.phases.push_back({title_of(checks->second.front()->field), {stretch}});
  add_timelines(document, run);
  add_conditions(document, run);
  return document;
}

output::Contents validation_contents(const Validation& validation, const output::JudgedRun& run) {
  output::Contents contents = output::contents_of(run);
  contents.document = [&] { return validation_document(validation, run); };
  contents.junit = [&] { return validation_junit(validation, run.summary); };
  return contents;
}

}  // namespace gputare::validate
