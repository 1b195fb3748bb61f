#include "output/json.hpp"

#include "commands/sweep/output.hpp"
#include "commands/sweep/wording.hpp"

namespace gputare::sweep {
namespace {

using namespace output;

/// Adds the members KEY_UNIT, KEY_low_UNIT and KEY_high_UNIT.
void add_estimate(Json& object, const std::string& key, const std::string& unit,
                  const std::optional<Estimate>& estimate) {
  const auto interval = estimate ? estimate->interval() : std::nullopt;
  object.add(key + unit, estimate ? Json(estimate->mean) : Json{});
  object.add(key + "_low" + unit, interval ? Json(interval->low) : Json{});
  object.add(key + "_high" + unit, interval ? Json(interval->high) : Json{});
}

const char* setting_key(Axis axis) { return axis == Axis::clock ? "lock_mhz" : "power_limit_watts"; }

Json setting_json(const Study& study, std::optional<std::size_t> point) {
  const auto setting = point ? study.points[*point].setting : std::nullopt;
  return setting ? number(*setting) : Json{};
}

Json point_json(const Study& study, const Point& point) {
  const auto record_of = [](const PointRun& trial) { return trial.record; };
  Json json{{setting_key(study.axis), point.setting ? number(*point.setting) : Json{}},
            {"clock_mhz", number_or_null(point.clock, 1)},
            {"held", point.hold == Hold::unverified ? Json{} : Json(point.hold == Hold::held)},
            {"limited_by", point.limiter == Limiter::none ? Json{} : Json(name_of(point.limiter))},
            {"runs", point.trials.size()}};
  add_estimate(json, "time", "_seconds", point.time);
  add_estimate(json, "power", "_watts", point.power);
  add_estimate(json, "energy", "_joules", point.energy);
  json.add("temperature_peak_celsius", number_or_null(point.temperature, 1));
  Json metrics = Json::object();
  for (const StudiedMetric& metric : study.metrics) {
    Json estimate = Json::object();
    add_estimate(estimate, "mean", "", point.metric(metric.name));
    metrics.add(metric.name, estimate);
  }
  json.add("metrics", metrics);
  json.add("records", array_of(point.trials, record_of));
  json.add("disturbed_records", array_of(point.disturbed, record_of));
  return json;
}

Json scaling_json(const std::optional<Scaling>& fit) {
  if (!fit) return nullptr;
  return {{"at_mhz", number(fit->at.value, 0)},
          {"share_ratio", number(fit->share)},
          {"share_low_ratio", number(fit->share_low)},
          {"share_high_ratio", number(fit->share_high)}};
}

Json time_scaling_json(const std::optional<Scaling>& fit) {
  Json json = scaling_json(fit);
  if (fit) json.add({{"fixed_seconds", number(fit->fixed)}, {"scaled_seconds", number(fit->scaled)}});
  return json;
}

Json least_energy_json(const Study& study) {
  const auto& least = study.least_energy;
  if (!least) return nullptr;
  return {{setting_key(study.axis), setting_json(study, least->point)},
          {"energy_joules", study.points[least->point].energy->mean},
          {"at_edge", least->at_edge},
          {"ties", array_of(least->ties, [&](std::size_t point) { return setting_json(study, point); })}};
}

}  // namespace

std::string study_json(const Study& study) {
  const auto metric_json = [&](const StudiedMetric& metric) -> Json {
    return {{"name", metric.name},
            {"unit", or_null(metric.unit)},
            {"better", name_of(metric.better)},
            {"scaling", scaling_json(metric.scaling)},
            {"best_per_watt", setting_json(study, metric.best_per_watt)}};
  };
  const auto& failure = study.failure;
  return document(
      {{"outcome", name_of(failure ? failure->outcome : Outcome::judged)},
       {"exit_code", study.exit_code},
       {"verdict", or_null(study.verdict)},
       {"error", failure ? or_null(std::optional{failure->error}) : Json{}},
       {"objections",
        array_of(study.objections, [](const Error& why) { return or_null(std::optional{why}); })},
       {"simulated", study.simulated},
       {"folder", or_null(study.folder)},
       {"command", study.command},
       {"gpus", array_of(study.gpus, [](const GpuSummary& gpu) { return gpu.info.uuid; })},
       {"swept", study.folder.empty() ? Json{} : Json(name_of(study.axis))},
       {"confidence_ratio", number(study.confidence.value)},
       {"points", array_of(study.points, [&](const Point& point) { return point_json(study, point); })},
       {"scaling", time_scaling_json(study.time_scaling)},
       {"scaling_assumes_locks", study.assumes_locks},
       {"metrics", array_of(study.metrics, metric_json)},
       {"least_energy", least_energy_json(study)},
       {"highest_held_mhz", setting_json(study, study.highest_held)},
       {"flag", or_null(flag_to_use(study))}});
}

}  // namespace gputare::sweep
