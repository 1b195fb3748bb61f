#include "output/exports/plot_json.hpp"

#include <fmt/format.h>

#include <cmath>

#include "output/exports/escape.hpp"
#include "output/exports/json_writing.hpp"

namespace gputare::exports {
namespace {

std::string interval_json(const std::optional<Plot::Interval>& interval) {
  if (!interval || !std::isfinite(interval->low) || !std::isfinite(interval->high)) return "null";
  return fmt::format("[{},{}]", json_number(interval->low), json_number(interval->high));
}

std::string axis_json(const Plot::Axis& axis) {
  return fmt::format(R"({{"label":{},"categories":{},"fromZero":{}}})", json_text(axis.label),
                     json_array(axis.categories, json_text), axis.from_zero);
}

std::string point_json(const Plot::Point& point) {
  if (!std::isfinite(point.x) || !std::isfinite(point.y)) return "";
  return fmt::format(R"({{"x":{},"y":{},"xRange":{},"yRange":{},"label":{},"tone":"{}"}})",
                     json_number(point.x), json_number(point.y), interval_json(point.x_interval),
                     interval_json(point.y_interval), json_text(point.label),
                     point.tone ? tone_name(*point.tone) : "");
}

std::string series_json(const Plot::Series& series) {
  return fmt::format(R"({{"name":{},"dots":{},"line":{},"points":{}}})", json_text(series.name),
                     series.look != Plot::Look::line, series.look != Plot::Look::points,
                     json_array(series.points, point_json));
}

char letter_of(Plot::On axis) { return axis == Plot::On::x ? 'x' : 'y'; }

std::string line_json(const Plot::Line& line) {
  if (!std::isfinite(line.value)) return "";
  return fmt::format(R"({{"axis":"{}","value":{},"label":{}}})", letter_of(line.axis),
                     json_number(line.value), json_text(line.label));
}

std::string band_json(const Plot::Band& band) {
  const std::string range = interval_json(band.range);
  if (range == "null") return "";
  return fmt::format(R"({{"axis":"{}","range":{},"label":{},"tone":"{}"}})", letter_of(band.axis), range,
                     json_text(band.label), tone_name(band.tone));
}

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

std::string plot_json(const Plot& plot) {
  return fmt::format(R"({{"x":{},"y":{},"series":{},"lines":{},"bands":{}}})", axis_json(plot.x),
                     axis_json(plot.y), json_array(plot.series, series_json),
                     json_array(plot.lines, line_json), json_array(plot.bands, band_json));
}

}  // namespace gputare::exports
