#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>

#include "base/quantity_text.hpp"
#include "commands/sweep/output.hpp"
#include "commands/sweep/wording.hpp"

namespace gputare::sweep {
namespace {

using output::Plot;
using Reader = std::function<std::optional<Estimate>(const Point&)>;

constexpr std::size_t most_metrics_plotted = 24;
constexpr int curve_pieces = 48;

/// A clock is drawn where it ran, not where it was locked.
std::optional<double> place_of(const Study& study, const Point& point) {
  return study.axis == Axis::clock && point.clock ? point.clock->value : point.setting;
}

Plot plot_of(const Study& study, const std::string& title, const std::string& unit, const Reader& read) {
  const bool of_clocks = study.axis == Axis::clock;
  Plot plot{.title = title,
            .x = {of_clocks ? "Clock that it ran at (MHz)" : "Power limit (W)"},
            .y = {.label = unit.empty() ? title : fmt::format("{} ({})", title, unit)}};
  Plot::Series means{"Mean", {}, Plot::Look::joined_points};
  for (const Point& point : study.points) {
    const auto x = place_of(study, point);
    const auto y = read(point);
    if (!x || !y) continue;
    auto& drawn = means.points.emplace_back(
        Plot::Point{.x = *x, .y = y->mean, .label = setting_text(point.setting, study.axis)});
    if (const auto interval = y->interval()) drawn.y_interval = {interval->low, interval->high};
    if (point.hold != Hold::sagged) continue;
    drawn.label += " did not hold";
    drawn.tone = Tone::doubtful;
  }
  std::ranges::sort(means.points, {}, &Plot::Point::x);
  plot.series.push_back(std::move(means));
  return plot;
}

Plot with_curve(Plot plot, const Study& study, const std::optional<Scaling>& fit, Better better) {
  auto& means = plot.series.front();
  if (!fit || study.axis != Axis::clock || means.points.empty()) return plot;
  means.look = Plot::Look::points;
  Plot::Series curve{"Fit", {}, Plot::Look::line};
  for (int piece = 0; piece <= curve_pieces; ++piece) {
    const double clock =
        std::lerp(means.points.front().x, means.points.back().x, piece / double{curve_pieces});
    const double cost = fit->cost_at(Megahertz{clock});
    curve.points.push_back({clock, better == Better::higher ? 1 / cost : cost});
  }
  plot.series.push_back(std::move(curve));
  return plot;
}

std::vector<Plot> plots_of(const Study& study) {
  std::vector<Plot> plots{
      with_curve(plot_of(study, "Time", "s", &Point::time), study, study.time_scaling, Better::lower),
      plot_of(study, "Energy", "J", &Point::energy), plot_of(study, "Power", "W", &Point::power)};
  if (const auto& least = study.least_energy)
    if (const auto x = place_of(study, study.points[least->point]))
      plots[1].lines.push_back({Plot::On::x, *x, "least"});
  if (study.axis == Axis::power_limit)
    plots.push_back(plot_of(study, "Clock", "MHz", [](const Point& point) {
      return point.clock ? std::optional{Estimate{point.clock->value}} : std::nullopt;
    }));
  for (const auto& metric :
       std::span{study.metrics}.first(std::min(study.metrics.size(), most_metrics_plotted))) {
    const auto read = [&](const Point& point) { return point.metric(metric.name); };
    plots.push_back(
        with_curve(plot_of(study, metric.name, metric.unit, read), study, metric.scaling, metric.better));
  }
  std::erase_if(plots, [](const Plot& plot) { return plot.series.front().points.size() < 2; });
  return plots;
}

std::string headline_of(const Study& study) {
  if (study.failure) return "The sweep was cut short";
  if (study.verdict != Verdict::clean)
    return fmt::format("The sweep is {}", name_of(study.verdict.value_or(Verdict::inconclusive)));
  if (study.search && study.highest_held)
    return "It holds " + setting_text(study.points[*study.highest_held].setting, study.axis);
  if (!study.time_scaling) return "The sweep is clean";
  return fmt::format("{}% of the time scales with the clock", std::lround(100 * study.time_scaling->share));
}

}  // namespace

output::Document study_document(const Study& study) {
  output::Document document{.title = "gputare sweep",
                            .headline = headline_of(study),
                            .tone = tone_of(study),
                            .explanation = fmt::format("{}, with {:g}% confidence intervals.",
                                                       extent_text(study), 100 * study.confidence.value),
                            .simulated = study.simulated};
  auto& blocks = document.blocks;
  if (const auto& failure = study.failure)
    blocks.emplace_back(output::Paragraph{failure->error.what, Tone::bad, failure->error.next_step});
  for (const auto& paragraphs : {caveats(study), answers(study)})
    for (const auto& [text, tone, next_step] : paragraphs)
      blocks.emplace_back(output::Paragraph{output::capitalized(text) + '.', tone, next_step});
  if (const auto flag = flag_to_use(study)) blocks.emplace_back(output::Code{*flag});
  for (Plot& plot : plots_of(study)) blocks.emplace_back(std::move(plot));
  add_section(document, "Points", points_table(study));
  if (study.folder.empty()) return document;
  blocks.insert(blocks.end(), {output::Heading{"What was run"}, output::Code{command_text(study.command)},
                               output::Paragraph{"Its records are in " + study.folder}});
  return document;
}

}  // namespace gputare::sweep
