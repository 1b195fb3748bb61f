#include "experiment/compare/measures.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace gputare::comparing {
namespace {

Figure time_of(const Summary& run) {
  Figure time{.name = std::string{wall_time}, .unit = "s"};
  if (run.duration) {
    time.value = run.duration->count();
  } else if (!run.findings.empty()) {
    time.error = {run.findings.front().message, run.findings.front().next_step};
  }
  return time;
}

Result<double> usable_value(const Figure& figure, const Summary& run) {
  const auto what =
      fmt::format("{} of {} ({})", figure.name == wall_time ? "the time" : "the metric " + figure.name,
                  command_text(run.command), run.record);
  if (!figure.value) {
    const Error cause =
        figure.error.value_or(Error{"the run has none of that name", "give every run the same --metric"});
    return fail(fmt::format("{} is missing: {}", what, cause.what), cause.next_step);
  }
  if (*figure.value > 0) return *figure.value;
  return fail(fmt::format("{} is {}, and a ratio needs figures above zero", what, *figure.value),
              "choose a metric that is a time, a rate or a size, or print this one with more digits");
}

bool is_named_by(const MetricSpec& metric, const std::string& name) {
  return metric.name.empty() || name == metric.name || name.starts_with(metric.name + '/');
}

std::vector<Figure> figures_to_compare(const Summary& first, std::span<const MetricSpec> wanted) {
  std::vector<Figure> figures = first.figures;
  std::erase_if(figures, [&](const Figure& figure) {
    return !wanted.empty() && std::ranges::none_of(wanted, [&](const MetricSpec& metric) {
      return is_named_by(metric, figure.name);
    });
  });
  for (const MetricSpec& metric : wanted)
    if (std::ranges::none_of(figures, [&](const Figure& figure) { return is_named_by(metric, figure.name); }))
      figures.push_back(
          metric.name == wall_time
              ? time_of(first)
              : Figure{.name = metric.name.empty() ? metric.file.value_or("").native() : metric.name});
  if (figures.empty()) figures.push_back(time_of(first));
  return figures;
}

Result<> add_run(std::vector<Measure>& measures, std::size_t side, const Summary& run) {
  std::map<std::string, Figure> by_name{{std::string{wall_time}, time_of(run)}};
  for (const Figure& figure : run.figures) by_name[figure.name] = figure;
  for (Measure& measure : measures) {
    const Figure& figure = by_name.try_emplace(measure.name, Figure{.name = measure.name}).first->second;
    const auto value = usable_value(figure, run);
    if (!value) return fail(value.error());
    if (figure.unit != measure.unit)
      return fail(fmt::format("the metric {} is in '{}' in {}, and in '{}' in the first run", measure.name,
                              figure.unit, run.record, measure.unit),
                  "have every run report it in one unit");
    // --higher-is-better is easily left off an older run, and would otherwise turn the answer round.
    if (figure.better == Better::higher) measure.better = Better::higher;
    measure.figures[side].push_back(*value);
  }
  return {};
}

// A change that adds a case to a benchmark is no regression.
void note_new_metrics(Comparison& comparison, const Side& side, const Summary& first) {
  std::set<std::string> known;
  for (const Figure& figure : first.figures) known.insert(figure.name);
  std::vector<std::string> added;
  for (const Figure& figure : comparison.trials[side.counted.front()].summary.figures)
    if (!known.contains(figure.name)) added.push_back(figure.name);
  if (!added.empty())
    comparison.notes.push_back(
        {fmt::format("not compared, as {} has them and A does not: {}", side.name, join(added, ", "))});
}

}  // namespace

Result<> check_figures(const Summary& run) {
  for (const Figure& figure : figures_to_compare(run, {}))
    if (const auto value = usable_value(figure, run); !value) return fail(value.error());
  return {};
}

std::optional<double> figure_in(const Summary& run, std::string_view name) {
  const auto found = std::ranges::find(run.figures, name, &Figure::name);
  if (found != run.figures.end()) return found->value;
  return name == wall_time ? time_of(run).value : std::nullopt;
}

Result<> gather_measures(Comparison& comparison, std::span<const MetricSpec> wanted) {
  const auto& sides = comparison.sides;
  const Summary& first = comparison.trials[sides.front().counted.front()].summary;
  std::vector<Measure> measures;
  for (const Figure& figure : figures_to_compare(first, wanted))
    measures.push_back(
        {figure.name, figure.unit, figure.better, std::vector<std::vector<double>>(sides.size())});
  for (std::size_t side = 0; side < sides.size(); ++side) {
    for (const std::size_t trial : sides[side].counted)
      if (auto added = add_run(measures, side, comparison.trials[trial].summary); !added) return added;
    note_new_metrics(comparison, sides[side], first);
  }
  comparison.measures = std::move(measures);
  return {};
}

}  // namespace gputare::comparing
