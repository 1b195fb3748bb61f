#include "output/json.hpp"

#include "commands/validate/exports.hpp"

namespace gputare::validate {
namespace {

using namespace output;

Json metric(const std::optional<double>& value) { return value ? number(*value, 4) : Json(); }

Json point_json(const Point& point) {
  return {{"expected", metric(point.expected)},
          {"measured", point.measured ? number(*point.measured, 4) : Json()},
          {"least", metric(point.least)},
          {"most", metric(point.most)},
          {"unit", name_of(point.unit)},
          {"role", name_of(point.role)},
          {"level_ratio", number(point.level.value)},
          {"matched", point.mark == Mark::unjudged ? Json() : Json(point.mark == Mark::matched)}};
}

Json check_json(const FieldCheck& check) {
  Json json{{"gpu", check.gpu.uuid},
            {"index", check.gpu.index},
            {"field", key_of(check.field)},
            {"name", name_of(check.field)}};
  if (check.result != CheckResult::unjudged) {
    json.add({{"result", name_of(check.result)},
              {"message", or_null(check.reason.what)},
              {"next_step", or_null(check.reason.next_step)},
              {"disturbed", check.disturbed},
              {"shows_gpu", or_null(check.shows_gpu)},
              {"lag_seconds", number_or_null(check.lag, 3)}});
  }
  json.add("steps", array_of(check.points, point_json));
  return json;
}

}  // namespace

std::string validation_json(const Validation& validation, const Summary& run) {
  Json checks = Json::array();
  Json unjudged = Json::array();
  for (const FieldCheck& check : validation.checks)
    (check.result == CheckResult::unjudged ? unjudged : checks).push_back(check_json(check));
  const auto errors = errors_of(validation, run);
  const auto error_json = [](const Error& error) { return or_null(std::optional{error}); };
  return document({{"exit_code", exit_code_of(validation, run)},
                   {"complete", validation.complete},
                   {"simulated", run.simulated},
                   {"record", or_null(run.record)},
                   {"duration_seconds", number_or_null(run.duration, 3)},
                   {"error", errors.empty() ? Json() : error_json(errors.front())},
                   {"errors", array_of(errors, error_json)},
                   {"warnings", validation.warnings},
                   {"checks", checks},
                   {"unjudged", unjudged}});
}

}  // namespace gputare::validate
