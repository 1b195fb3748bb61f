// The page, the Markdown and the JUnit file of a history.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.hpp"
#include "commands/compare/output.hpp"
#include "commands/history/output.hpp"
#include "judge/metrics/meaning.hpp"

namespace gputare::history {
namespace {

using output::Json;

/// Six digits are more than a chart shows, and a third of what a full number takes.
Json chart_number(std::optional<double> value, double factor) {
  return value && std::isfinite(*value * factor) ? Json::from_text(fmt::format("{:.6g}", *value * factor))
                                                 : Json{};
}

Json note_json(Tone tone, const std::string& text) {
  return {{"tone", output::tone_name(tone)}, {"text", printable(text)}};
}

/// A time is drawn in the unit that gives it the fewest digits. The number is the factor to that unit.
std::pair<std::string_view, double> unit_to_draw(const Series& series) {
  const double typical = series.pieces.empty() ? 0 : std::exp(series.pieces.back().level);
  for (const std::string_view unit : {"s", "ms", "us", "ns"})
    if (const auto factor = conversion_factor(series.metric.unit, unit); factor && typical * *factor >= 1)
      return {unit, *factor};
  return {series.metric.unit, 1};
}

/// What page/history.js draws of one series.
Json chart_json(const History& history, const Series& series) {
  const auto drawn = unit_to_draw(series);
  Json left_out = Json::object();
  for (std::size_t at = 0; at < series.points.size(); ++at)
    if (const Point& point = series.points[at]; point.use != Use::counted)
      left_out.add(std::to_string(at), printable(describe_left_out(point.use, point.reason)));
  Json fit = Json::array();
  for (const Piece& piece : series.pieces)
    for (const std::size_t run : {piece.begin, piece.end - 1})
      fit.push_back({{"x", series.counted[run]}, {"y", chart_number(std::exp(piece.at(run)), drawn.second)}});
  Json changes = Json::array();
  for (const Difference& change : series.changes)
    changes.push_back(note_json(comparing::tone_of(change.outcome), describe(series, change))
                          .add({{"from", change.previous}, {"to", change.last}}));
  const auto& latest = series.latest.difference;
  return {
      {"title", printable(series.title)},
      {"unit", printable(drawn.first)},
      {"better", name_of(series.metric.better)},
      {"runs", output::array_of(series.points, [&](const Point& point) { return history.index_of(point); })},
      {"values",
       output::array_of(series.points,
                        [&](const Point& point) { return chart_number(point.value, drawn.second); })},
      {"leftOut", left_out},
      {"fit", fit},
      {"changes", changes},
      {"latest", latest && series.latest.is_news()
                     ? note_json(comparing::tone_of(latest->outcome), "last run: " + describe_latest(series))
                     : Json{}}};
}

/// The series come in the order of the lists above them, and those without news last.
output::HistoryCharts charts_of(const History& history) {
  Json charts = Json::array();
  std::set<const Series*> drawn;
  const auto add = [&](const Series& series) {
    if (drawn.insert(&series).second) charts.push_back(chart_json(history, series));
  };
  for (const auto& list : {latest_worst_first(history), changes_worst_first(history)})
    for (const Ranked& each : list) add(*each.series);
  for (const Series& series : history.series) add(series);
  const auto run_json = [](const StoredRun& run) {
    return Json{{"date", date_of(run)}, {"name", printable(name_of_run(run))}};
  };
  return {{{"runs", output::array_of(history.runs, run_json)}, {"series", charts}}};
}

Table latest_table(const History& history) {
  Table table{{{"Metric"}, {"Trend"}, {"Outcome"}, {"Against its past"}}};
  for (const auto& [series, difference] : latest_worst_first(history))
    table.rows.push_back(
        {series->title,
         sparkline_of(*series, *difference, Glyphs::blocks),
         {std::string{name_of(difference->outcome)}, comparing::tone_of(difference->outcome)},
         describe_latest(*series)});
  return table;
}

Table changes_table(const History& history) {
  Table table{{{"Metric"}, {"Change"}, {"Date"}, {"Where, and why"}}};
  for (const auto& [series, change] : changes_worst_first(history)) {
    const std::string remarks = remarks_on(*series, *change);
    table.rows.push_back({series->title,
                          {size_of(*series, *change), comparing::tone_of(change->outcome)},
                          date_of(*series->points[change->first].run).substr(0, 10),
                          place_of(*series, *change) + (remarks.empty() ? "" : "; ") + remarks});
  }
  return table;
}

Table left_out_table(const History& history) {
  Table table{{{"Date"}, {"Run"}, {"Why"}, {"File"}}};
  for (const auto& [run, why] : left_out_runs(history))
    table.add({date_of(*run), name_of_run(*run), why, run->file});
  return table;
}

output::Document page_of(const History& history, std::span<const Error> troubles) {
  constexpr std::size_t most_troubles = 10;
  const Answer answer = answer_of(history);
  output::Document page{
      .title = "gputare history",
      .headline = output::capitalized(answer.word),
      .tone = answer.tone,
      .explanation = fmt::format("{}. {}.", output::capitalized(answer.sentence), scope_of(history)),
      .simulated = history.simulated};
  for (const Error& trouble : troubles.first(std::min(troubles.size(), most_troubles)))
    page.blocks.emplace_back(
        output::Paragraph{output::capitalized(trouble.what), Tone::doubtful, trouble.next_step});
  add_section(page, "The newest run", latest_table(history));
  Table changes = changes_table(history);
  if (changes.rows.empty()) page.blocks.emplace_back(output::Paragraph{"There is no lasting change."});
  add_section(page, "Lasting changes, worst first", std::move(changes));
  add_section(page, "Left out", left_out_table(history));
  page.blocks.emplace_back(output::Heading{"Series"});
  page.blocks.emplace_back(charts_of(history));
  return page;
}

/// Only what decides the exit code fails a case. Earlier changes are in its output.
output::TestCase case_of(const Series& series) {
  using enum output::TestResult;
  const Latest& latest = series.latest;
  const bool is_judged = latest.is_gated && latest.is_judged() && !latest.may_be_a_spike;
  const std::string message = latest.is_gated ? describe_latest(series) : "the newest run does not have it";
  output::TestCase test{.group = "history",
                        .name = series.title,
                        .result = !is_judged                 ? skipped
                                  : latest.is(Change::worse) ? failure
                                                             : passed,
                        .reason = {message},
                        .output_lines = {message}};
  for (const Difference& change : series.changes) test.output_lines.push_back(describe(series, change));
  return test;
}

output::TestReport junit_of(const History& history) {
  const bool fails_as_spoiled =
      history.exit_code == exit_code::contaminated || history.exit_code == exit_code::inconclusive;
  output::TestSuite suite{.name = "gputare history"};
  if (history.simulated) suite.properties.emplace_back("simulated", "true");
  suite.cases.push_back({.group = "history",
                         .name = "the newest run counts",
                         .result = fails_as_spoiled                     ? output::TestResult::error
                                   : history.newest_use != Use::counted ? output::TestResult::skipped
                                                                        : output::TestResult::passed,
                         .reason = {describe_left_out(history.newest_use, history.newest_reason)}});
  for (const Series& series : history.series) suite.cases.push_back(case_of(series));
  return {"gputare history", 0s, {suite}};
}

}  // namespace

output::Contents export_contents(const History& history, std::span<const Error> troubles) {
  return {.document = [&history, troubles] { return page_of(history, troubles); },
          .junit = [&] { return junit_of(history); }};
}

}  // namespace gputare::history
