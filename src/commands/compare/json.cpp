#include "output/json.hpp"

#include <algorithm>
#include <cmath>

#include "base/stats/statistics.hpp"
#include "commands/compare/output.hpp"

namespace gputare::comparing {
namespace {

using output::array_of, output::Json, output::number, output::number_or_null, output::or_null;

// A metric may be nanoseconds in seconds, so it is not rounded to decimals.
Json typical_json(std::span<const double> values) {
  if (values.empty()) return nullptr;
  const Typical typical = typical_of(values);
  return {
      {"runs", values.size()}, {"geometric_mean", typical.value}, {"spread_ratio", or_null(typical.spread)}};
}

Json old_name_json(const Comparison& comparison, const ComparedMetric& measure) {
  const std::string& old = comparison.sides.front().own_name_of(measure.name);
  return old == measure.name ? Json() : Json(old);
}

Json uncompared_json(const Comparison& comparison, const Uncompared& row) {
  const ComparedMetric& measure = comparison.measures[row.measure];
  const Side& side = comparison.sides[row.side];
  return {{"metric", measure.name},
          {"renamed_from", old_name_json(comparison, measure)},
          {"runs", 0},
          {"ratio", Json()},
          {"ratio_low", Json()},
          {"ratio_high", Json()},
          {"outcome", name_of(row.obstacle)},
          {"runs_to_decide", Json()},
          {"side", side.name},
          {"command", side.command},
          {"unit", or_null(measure.unit)},
          {"better", name_of(measure.better)},
          {"first", typical_json(measure.values.front())},
          {"later", typical_json(measure.values[row.side])},
          {"message", describe(comparison, row)}};
}

Json contrast_json(const Comparison& comparison, const Contrast& contrast) {
  const ComparedMetric& measure = comparison.measures[contrast.measure];
  const Side& side = comparison.sides[contrast.side];
  const auto& interval = contrast.interval;
  return {{"metric", measure.name},
          {"renamed_from", old_name_json(comparison, measure)},
          {"runs", contrast.estimate.runs},
          {"ratio", contrast.estimate.ratio()},
          {"ratio_low", interval ? Json(interval->low) : Json()},
          {"ratio_high", interval ? Json(interval->high) : Json()},
          {"outcome", name_of(contrast.change)},
          {"runs_to_decide", or_null(contrast.runs_to_decide)},
          {"side", side.name},
          {"command", side.command},
          {"unit", or_null(measure.unit)},
          {"better", name_of(measure.better)},
          {"first", typical_json(measure.values.front())},
          {"later", typical_json(measure.values[contrast.side])},
          {"message", describe(comparison, contrast)}};
}

Json rows_json(const Comparison& comparison) {
  Json rows = Json::array();
  for (const Contrast& contrast : comparison.contrasts) rows.push_back(contrast_json(comparison, contrast));
  for (const Uncompared& row : comparison.uncompared) rows.push_back(uncompared_json(comparison, row));
  return rows;
}

Json side_json(const Side& side) {
  const SideConditions& conditions = side.conditions;
  return {{"name", side.name},
          {"command", side.command},
          {"runs", side.counted.size()},
          {"gpus", conditions.uuids},
          {"clock_mhz", conditions.clocks.empty() ? Json() : number(typical_of(conditions.clocks).value, 1)},
          {"temperature_celsius", number_or_null(conditions.temperature, 1)},
          {"power_watts", number_or_null(conditions.power, 1)},
          {"energy_joules", number_or_null(conditions.energy, 3)},
          {"differences", array_of(side.differences, [](const Difference& difference) {
             return Json{{"condition", difference.condition}, {"message", difference.message}};
           })}};
}

Json trial_json(const Comparison& comparison, const ComparedRun& trial) {
  Json metrics = Json::object();
  for (const Metric& metric : trial.summary.metrics) metrics.add(metric.name, or_null(metric.value));
  Json left_out = Json::array();
  for (const auto& [metric, reason] : trial.left_out)
    left_out.push_back({{"metric", metric}, {"reason", or_null(reason)}});
  return {{"record", trial.summary.record},
          {"side", comparison.sides[trial.side].name},
          {"round", or_null(trial.round)},
          {"use", name_of(trial.use)},
          {"reason", or_null(trial.reason)},
          {"verdict", or_null(trial.summary.verdict)},
          {"duration_seconds", number_or_null(trial.summary.duration)},
          {"partial", trial.is_partial},
          {"metrics", metrics},
          {"left_out_metrics", left_out}};
}

Json hyperfine_result(const Comparison& comparison, const Side& side) {
  std::vector<double> times;
  Mean user;
  Mean system;
  for (const std::size_t trial : side.counted) {
    if (!comparison.trials[trial].is_whole_and_undisturbed()) continue;
    const Summary& run = comparison.trials[trial].summary;
    if (run.duration) times.push_back(run.duration->count());
    if (!run.cpu_time || !run.system_time) continue;
    user.add((*run.cpu_time - *run.system_time).count(), 1);
    system.add(run.system_time->count(), 1);
  }
  if (times.empty()) return nullptr;
  const Moments moments = moments_of(times);
  return {{"command", side.command},
          {"mean", moments.mean},
          {"stddev", moments.count > 1 ? Json(std::sqrt(moments.variance())) : Json()},
          {"median", median_of(times)},
          {"user", or_null(user.value())},
          {"system", or_null(system.value())},
          {"min", std::ranges::min(times)},
          {"max", std::ranges::max(times)},
          {"times", times},
          {"exit_codes", std::vector<int>(times.size(), 0)}};
}

}  // namespace

std::string comparison_json(const Comparison& comparison) {
  const auto& failure = comparison.failure;
  const auto share = [&](Ratio ratio) { return comparison.sides.empty() ? Json() : number(ratio.value, 12); };
  return output::document(
      {{"outcome", name_of(failure ? failure->outcome : Outcome::judged)},
       {"exit_code", comparison.exit_code},
       {"verdict", or_null(comparison.verdict)},
       {"simulated", comparison.simulated},
       {"error", or_null(failure ? std::optional{failure->error} : std::nullopt)},
       {"doubt", or_null(comparison.doubt)},
       {"comparisons", rows_json(comparison)},
       {"threshold_ratio", share(comparison.threshold)},
       {"confidence_ratio", share(comparison.confidence)},
       {"interval_confidence_ratio", share(comparison.confidence_of_each)},
       {"paired", comparison.is_paired()},
       {"seed", or_null(comparison.seed)},
       {"record", or_null(comparison.folder.native())},
       {"notes", array_of(comparison.notes, [](const Error& note) { return or_null(std::optional{note}); })},
       {"sides", array_of(comparison.sides, side_json)},
       {"runs",
        array_of(comparison.trials, [&](const ComparedRun& each) { return trial_json(comparison, each); })}});
}

std::string hyperfine_json(const Comparison& comparison) {
  Json results = Json::array();
  for (const Side& side : comparison.sides)
    if (Json result = hyperfine_result(comparison, side); !result.is_null()) results.push_back(result);
  return Json{{"generator", "gputare"}, {"results", results}}.indented();
}

}  // namespace gputare::comparing
