#include "output/json.hpp"

#include "commands/history/output.hpp"

namespace gputare::history {
namespace {

using output::array_of, output::Json, output::or_null;

Json point_json(const Series& series, std::size_t place) {
  const Point& point = series.points[place];
  return {{"index", place},
          {"commit", or_null(point.run->commit)},
          {"unix_seconds", output::number_or_null(point.run->time)},
          {"file", point.run->file},
          {"value", or_null(point.value)}};
}

Json difference_json(const Series& series, const std::optional<Difference>& maybe) {
  const Difference none;
  const Difference& difference = maybe ? *maybe : none;
  const auto& interval = difference.interval;
  const auto sign_json = [](const Sign& sign) {
    return Json{{"condition", sign.condition}, {"message", sign.message}};
  };
  return {{"previous_commit", maybe ? or_null(series.points[difference.previous].run->commit) : Json{}},
          {"ratio", maybe ? Json(difference.ratio) : Json{}},
          {"ratio_low", interval ? Json(interval->low) : Json{}},
          {"ratio_high", interval ? Json(interval->high) : Json{}},
          {"outcome", name_of(difference.outcome)},
          {"cause", name_of(difference.cause)},
          {"differences", array_of(difference.signs, sign_json)}};
}

Json change_json(const Series& series, const Difference& change) {
  return point_json(series, change.first)
      .add(difference_json(series, change))
      .add({{"shape", name_of(change.shape)},
            {"last_index", change.last},
            {"last_commit", or_null(series.points[change.last].run->commit)},
            {"left_out_between", change.first - change.previous - 1},
            {"message", describe(series, change)}});
}

Json latest_json(const Series& series) {
  const Latest& latest = series.latest;
  return point_json(series, series.points.size() - 1)
      .add(difference_json(series, latest.difference))
      .add({{"use", name_of(series.points.back().use)},
            {"gated", latest.is_gated},
            {"expected", latest.difference ? Json(latest.expected) : Json{}},
            {"past_runs", latest.past_runs},
            {"message", describe_latest(series)}});
}

Json series_json(const Series& series) {
  Json left_out = Json::array();
  for (std::size_t at = 0; at < series.points.size(); ++at)
    if (const Point& point = series.points[at]; point.use != Use::counted)
      left_out.push_back(
          point_json(series, at)
              .add({{"use", name_of(point.use)}, {"reason", or_null(std::string{point.reason})}}));
  return {{"metric", series.metric.name},
          {"unit", or_null(series.metric.unit)},
          {"better", name_of(series.metric.better)},
          {"gpu", or_null(series.setup->model)},
          {"settings", or_null(series.setup->settings)},
          {"labels", output::labels_json(series.setup->labels)},
          {"run_count", series.points.size()},
          {"changes",
           array_of(series.changes, [&](const Difference& change) { return change_json(series, change); })},
          {"latest", latest_json(series)},
          {"left_out", left_out}};
}

}  // namespace

std::string history_json(const History& history, std::span<const Error> troubles) {
  return output::document(
      {{"exit_code", history.exit_code},
       {"error", nullptr},
       {"simulated", history.simulated},
       {"message", answer_of(history).sentence},
       {"run_count", history.runs.size()},
       {"series", array_of(history.series, series_json)},
       {"warnings", array_of(troubles, [](const Error& each) { return or_null(std::optional{each}); })}});
}

std::string failure_json(const Error& error) {
  return output::document(
      {{"exit_code", exit_code::error}, {"error", or_null(std::optional{error})}, {"series", Json::array()}});
}

}  // namespace gputare::history
