#include "output/exports/plot_json.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/text.hpp"
#include "output/exports/escape.hpp"
#include "output/json.hpp"

namespace gputare::output {
namespace {

bool is_finite(const Plot::Interval& interval) {
  return std::isfinite(interval.low) && std::isfinite(interval.high);
}

Json interval_json(const std::optional<Plot::Interval>& interval) {
  return interval && is_finite(*interval) ? Json(std::vector{interval->low, interval->high}) : Json();
}

Json axis_json(const Plot::Axis& axis) {
  return {{"label", printable(axis.label)},
          {"categories", array_of(axis.categories, printable)},
          {"fromZero", axis.from_zero}};
}

Json series_json(const Plot::Series& series) {
  Json points = Json::array();
  for (const Plot::Point& point : series.points)
    if (std::isfinite(point.x) && std::isfinite(point.y))
      points.push_back({{"x", point.x},
                        {"y", point.y},
                        {"xRange", interval_json(point.x_interval)},
                        {"yRange", interval_json(point.y_interval)},
                        {"label", printable(point.label)},
                        {"tone", point.tone ? tone_name(*point.tone) : ""}});
  return {{"name", printable(series.name)},
          {"dots", series.look != Plot::Look::line},
          {"line", series.look != Plot::Look::points},
          {"points", points}};
}

const char* letter_of(Plot::On axis) { return axis == Plot::On::x ? "x" : "y"; }

}  // namespace

std::string_view tone_name(Tone tone) {
  switch (tone) {
    case Tone::good: return "good";
    case Tone::bad: return "bad";
    case Tone::doubtful: return "doubtful";
    case Tone::strong: return "strong";
    case Tone::faint: return "faint";
  }
  return "";
}

Json plot_json(const Plot& plot) {
  Json lines = Json::array();
  for (const auto& [axis, value, label] : plot.lines)
    if (std::isfinite(value))
      lines.push_back({{"axis", letter_of(axis)}, {"value", value}, {"label", printable(label)}});
  Json bands = Json::array();
  for (const auto& [axis, range, label, tone] : plot.bands)
    if (is_finite(range))
      bands.push_back({{"axis", letter_of(axis)},
                       {"range", interval_json(range)},
                       {"label", printable(label)},
                       {"tone", tone_name(tone)}});
  return {{"x", axis_json(plot.x)},
          {"y", axis_json(plot.y)},
          {"series", array_of(plot.series, series_json)},
          {"lines", lines},
          {"bands", bands}};
}

}  // namespace gputare::output
