#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <string_view>

#include "base/text.hpp"
#include "base/version.hpp"
#include "output/formats/document.hpp"
#include "output/formats/escape.hpp"
#include "output/formats/page_files.hpp"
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

/// What page/plots.js draws. A point that is not finite is left out.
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

constexpr std::size_t most_html_rows = 2000;
constexpr std::size_t most_html_text = 4000;
/// A cell up to this long is kept on one line.
constexpr std::size_t short_cell = 24;

std::string html_text(std::string_view text) { return xml_text(shortened(text, most_html_text)); }

std::string html_of(const Heading& heading) {
  return fmt::format("<h2{}>{}</h2>\n", heading.is_major ? R"( class="major")" : "", html_text(heading.text));
}

std::string html_of(const Paragraph& paragraph) {
  return fmt::format("<p{}>{}{}</p>\n",
                     paragraph.tone ? fmt::format(R"( class="callout {}")", tone_name(*paragraph.tone)) : "",
                     html_text(paragraph.text),
                     paragraph.next_step.empty() ? ""
                                                 : fmt::format(R"(<span class="next">Next: {}</span>)",
                                                               html_text(paragraph.next_step)));
}

std::string html_of(const Code& code) { return fmt::format("<pre>{}</pre>\n", html_text(code.text)); }

std::string html_of(const KeyFigures& figures) {
  if (figures.items.empty()) return "";
  std::string html = R"(<dl class="figures">)";
  for (const auto& [label, value, remark] : figures.items)
    html += fmt::format("<div><dt>{}</dt><dd>{}<small>{}</small></dd></div>", html_text(label),
                        html_text(value), html_text(remark));
  return html + "</dl>\n";
}

std::string html_row(const Table& table, std::span<const Cell> cells) {
  std::string html = "<tr>";
  for (std::size_t at = 0; at < cells.size(); ++at) {
    const Cell& cell = cells[at];
    const bool is_numeric = at < table.columns.size() && table.columns[at].is_numeric;
    const auto characters =
        cell.text.size() - static_cast<std::size_t>(std::ranges::count_if(cell.text, continues_a_character));
    const std::string_view shape = characters > short_cell ? "long" : "";
    const std::string classes = fmt::format("{}{}{}", is_numeric ? "number" : shape, cell.tone ? " " : "",
                                            cell.tone ? tone_name(*cell.tone) : "");
    html += fmt::format("<td{}>{}</td>", classes.empty() ? "" : fmt::format(R"( class="{}")", classes),
                        html_text(cell.text));
  }
  return html + "</tr>\n";
}

std::string html_of(const Table& table) {
  if (table.rows.empty()) return "";
  std::string html = R"(<div class="table" tabindex="0">)";
  if (std::ranges::all_of(table.columns, [](const auto& column) { return column.heading.empty(); })) {
    html += R"(<table class="list">)";
  } else {
    html += "<table><thead><tr>";
    for (const auto& [heading, is_numeric] : table.columns)
      html += fmt::format("<th{}>{}</th>", is_numeric ? R"( class="number")" : "", html_text(heading));
    html += "</tr></thead>";
  }
  html += "<tbody>\n";
  const std::size_t shown = std::min(table.rows.size(), most_html_rows);
  for (const auto& row : std::span{table.rows}.first(shown)) html += html_row(table, row);
  html += "</tbody></table></div>\n";
  if (shown < table.rows.size())
    html +=
        html_of(Paragraph{fmt::format("And {} more rows, which --json lists.", table.rows.size() - shown)});
  return html;
}

std::string data_element(const Json& data) {
  // A "<" can stand only in a string, where "</script>" would end the element.
  std::vector<std::string> pieces;
  for (const auto piece : split(data.text(), '<')) pieces.emplace_back(piece);
  return fmt::format(R"(<script type="application/json">{}</script>)", join(pieces, "\\u003c"));
}

std::string html_of(const Plot& plot) {
  return fmt::format("<figure class=\"plot\"><figcaption>{}</figcaption>{}</figure>\n", html_text(plot.title),
                     data_element(plot_json(plot)));
}

std::string html_of(const TimelineCharts& charts) {
  return fmt::format("<section class=\"timelines\">{}</section>\n", data_element(charts.json));
}

std::string html_of(const HistoryCharts& charts) {
  return fmt::format("<section class=\"history\">{}</section>\n", data_element(charts.json));
}

std::string html_in_place_of_chart(const Block& block) {
  std::string html = html_of(Paragraph{
      "This page has no charts, since gputare was built without the chart library.", Tone::faint,
      "install dygraphs (Debian: libjs-dygraphs) or set GPUTARE_DYGRAPHS_DIR in CMake, and build again"});
  if (const auto* charts = std::get_if<TimelineCharts>(&block);
      charts != nullptr && !charts->sparklines.empty()) {
    html += R"(<pre class="wide">)";
    for (const std::string& line : charts->sparklines) html += html_text(line) + '\n';
    html += "</pre>\n";
  }
  return html;
}

void add_blocks(std::string& html, std::span<const Block> blocks, bool has_charts) {
  bool among_plots = false;
  for (const Block& block : blocks) {
    const bool is_plot = std::holds_alternative<Plot>(block);
    const bool was_plot = std::exchange(among_plots, is_plot);
    if (was_plot != is_plot) html += is_plot ? R"(<div class="plots">)" : "</div>\n";
    const bool is_chart = is_plot || std::holds_alternative<TimelineCharts>(block) ||
                          std::holds_alternative<HistoryCharts>(block);
    if (has_charts || !is_chart) {
      html += std::visit([](const auto& each) { return html_of(each); }, block);
    } else if (!was_plot) {
      html += html_in_place_of_chart(block);
    }
  }
  if (among_plots) html += "</div>\n";
}

}  // namespace

std::string to_html(const Document& document) {
  const PageFiles files = page_files();
  std::string html = fmt::format(
      R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{hash}'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{headline} - {title}</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
<header class="{tone}">
<p class="title">{title}{mark}</p>
<h1>{headline}</h1>
<p>{explanation}</p>
</header>
<main>
<noscript><p class="callout faint">The charts need JavaScript, which is switched off here.</p></noscript>
)",
      fmt::arg("hash", files.script_sha256), fmt::arg("title", html_text(document.title)),
      fmt::arg("headline", html_text(document.headline)), fmt::arg("style", files.style),
      fmt::arg("tone", tone_name(document.tone)), fmt::arg("explanation", html_text(document.explanation)),
      fmt::arg("mark", document.simulated ? R"( <span class="simulated">simulated GPUs</span>)" : ""));
  add_blocks(html, document.blocks, !files.script.empty());
  html += fmt::format("</main>\n<footer>Made by gputare {}. This page loads nothing.</footer>\n", version);
  if (!files.script.empty()) html += fmt::format("<script>{}</script>\n", files.script);
  html += "</body>\n</html>\n";
  return html;
}

}  // namespace gputare::output
