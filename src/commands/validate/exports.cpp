// A validation as JSON, JUnit and a page.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "commands/validate/output.hpp"
#include "output/json.hpp"

namespace gputare::validate {
namespace {

using namespace output;

Json rounded_or_null(const std::optional<double>& value) { return value ? number(*value, 4) : Json(); }

Json point_json(const Measurement& point) {
  return {{"expected", rounded_or_null(point.expected)},
          {"measured", point.measured ? number(*point.measured, 4) : Json()},
          {"least", rounded_or_null(point.least)},
          {"most", rounded_or_null(point.most)},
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

using output::TestResult;

output::TestCase case_of(const FieldCheck& check) {
  output::TestCase test{.group = fmt::format("gpu{}", check.gpu.index),
                        .name = title_of(check.field),
                        .time = check.duration,
                        .reason = check.reason};
  if (check.result == CheckResult::failed) {
    test.result = TestResult::failure;
  } else if (check.load_failed) {
    test.result = TestResult::error;
  } else if (check.result != CheckResult::passed) {
    test.result = TestResult::skipped;
    if (check.result == CheckResult::unjudged) test.reason = {"no judgement was asked for"};
  }
  test.output_lines.reserve(check.points.size());
  for (const Measurement& point : check.points)
    test.output_lines.push_back(fmt::format("{}: expected {}, measured {}", name_of(point.role),
                                            point.expected ? value_text(*point.expected, point.unit) : "-",
                                            point.measured ? value_text(*point.measured, point.unit)
                                                           : std::string{name_of(point.measured.error())}));
  return test;
}

std::vector<Error> junit_errors(const Validation& validation, const Summary& run) {
  auto errors = errors_of(validation, run);
  // Skipped cases alone would show as green.
  const int code = exit_code_of(validation, run);
  if (errors.empty() && code != exit_code::ok && code != exit_code::wrong_telemetry)
    errors.push_back({fmt::format("what was asked for could not all be checked (exit code {})", code)});
  return errors;
}

using output::Plot;

Table results_table(const Validation& validation) {
  Table table{{{"Field"}, {"Result"}, {"GPUs"}, {"Lag", true}, {"Why"}, {"Next"}}};
  const auto lines = fold_alike(validation.checks);
  for (const bool failures : {true, false}) {
    for (const auto& [check, gpus, lag] : lines) {
      if ((check->result == CheckResult::failed) != failures) continue;
      table.rows.push_back({title_of(check->field),
                            {std::string{name_of(check->result)}, tone_of(check->result)},
                            label_indexes(gpus),
                            lag ? fmt::format("{:.1f} s", lag->count()) : "",
                            check->reason.what,
                            check->reason.next_step});
    }
  }
  return table;
}

/// The factor from a field's unit to that of its axis, and the name of the axis's unit.
std::pair<double, std::string_view> axis_unit(Unit unit) {
  switch (unit) {
    case Unit::ratio: return {100, "%"};
    case Unit::bytes: return {0x1p-30, "GiB"};
    case Unit::rate: return {1e-9, "GB/s"};
    case Unit::watts: return {1, "W"};
    case Unit::megahertz: return {1, "MHz"};
    case Unit::count: break;
  }
  return {1, "count"};
}

/// A trial's readings in their order, each GPU a little to the side, over what was accepted.
Plot trial_plot(std::span<const FieldCheck* const> checks) {
  Plot plot{.title = title_of(checks.front()->field), .x = {"Reading"}};
  Plot::Series expected{"expected, and what is accepted"};
  Plot::Series measured{"measured"};
  Plot::Series missed{"missed"};
  for (std::size_t gpu = 0; gpu < checks.size(); ++gpu) {
    double x = 0.6 * ((static_cast<double>(gpu) + 0.5) / static_cast<double>(checks.size()) - 0.5);
    for (const Measurement& point : checks[gpu]->points) {
      const auto [scale, unit] = axis_unit(point.unit);
      const std::string name = fmt::format("GPU {}, {}", checks[gpu]->gpu.index, name_of(point.role));
      plot.y = {.label = std::string{unit}, .from_zero = true};
      x += 1;
      if (point.expected) {
        Plot::Point& wanted =
            expected.points.emplace_back(Plot::Point{x, *point.expected * scale, {}, {}, name, Tone::faint});
        if (point.least && point.most)
          wanted.y_interval = Plot::Interval{*point.least * scale, *point.most * scale};
      }
      if (!point.measured) continue;
      const bool is_miss = point.mark == Mark::missed;
      (is_miss ? missed : measured)
          .points.push_back({x, *point.measured * scale, {}, {}, name, is_miss ? Tone::bad : Tone::strong});
    }
  }
  plot.series = {std::move(expected), std::move(measured), std::move(missed)};
  std::erase_if(plot.series, [](const Plot::Series& series) { return series.points.empty(); });
  return plot;
}

void add_plots(output::Document& document, const std::map<int, std::vector<const FieldCheck*>>& trials) {
  bool has_heading = false;
  for (const auto& [trial, checks] : trials) {
    Plot plot = trial_plot(checks);
    if (plot.series.empty()) continue;
    if (!std::exchange(has_heading, true))
      document.blocks.emplace_back(output::Heading{"Readings against the load"});
    document.blocks.emplace_back(std::move(plot));
  }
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

output::TestReport validation_junit(const Validation& validation, const Summary& run) {
  constexpr int no_gpu = -1;
  std::map<int, output::TestSuite> suites;
  for (const FieldCheck& check : validation.checks) {
    output::TestSuite& suite = suites[check.gpu.index];
    suite.name = fmt::format("GPU {}", check.gpu.index);
    suite.properties = {
        {"uuid", check.gpu.uuid}, {"model", check.gpu.name}, {"simulated", fmt::to_string(run.simulated)}};
    suite.cases.push_back(case_of(check));
  }
  for (const Error& error : junit_errors(validation, run)) {
    const auto suite = output::suite_of_error("validate", error);
    if (const auto [known, is_new] = suites.try_emplace(no_gpu, suite); !is_new)
      known->second.cases.push_back(suite.cases.front());
  }
  output::TestReport report{"gputare validate", run.duration.value_or(0s)};
  report.suites.reserve(suites.size());
  for (auto& [index, suite] : suites) report.suites.push_back(std::move(suite));
  return report;
}

output::Document validation_document(const Validation& validation, output::JudgedRun run) {
  const auto [tone, headline] = headline_of(validation, exit_code_of(validation, run.summary));
  const std::string counts = counts_text(validation);
  output::Document document{"gputare validate", output::capitalized(headline), tone,
                            counts.empty() ? "No field was tried." : counts + '.', run.summary.simulated};
  for (const Error& error : errors_of(validation, run.summary))
    document.blocks.emplace_back(output::Paragraph{error.what, Tone::bad, error.next_step});
  for (const std::string& warning : validation.warnings)
    document.blocks.emplace_back(output::Paragraph{warning, Tone::doubtful});
  document.blocks.emplace_back(results_table(validation));

  std::map<int, std::vector<const FieldCheck*>> trials;
  for (const FieldCheck& check : validation.checks) trials[check.trial].push_back(&check);
  add_plots(document, trials);
  for (const auto& [trial, stretch] : run.timeline.trials)
    if (const auto checks = trials.find(trial); checks != trials.end())
      run.summary.phases.push_back({title_of(checks->second.front()->field), {stretch}});
  add_timelines(document, run);
  add_conditions(document, run);
  return document;
}

output::Contents validation_contents(const Validation& validation, const output::JudgedRun& run) {
  output::Contents contents = output::contents_of(run);
  contents.document = [&] { return validation_document(validation, run); };
  contents.junit = [&] { return validation_junit(validation, run.summary); };
  return contents;
}

}  // namespace gputare::validate
