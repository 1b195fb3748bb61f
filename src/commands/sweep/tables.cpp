#include <fmt/format.h>

#include "base/text.hpp"
#include "commands/sweep/output.hpp"
#include "commands/sweep/wording.hpp"
#include "output/exports/csv.hpp"


namespace gputare::sweep {
namespace {

using output::csv_number, output::TestCase, output::TestResult;

std::vector<std::string> csv_heading(const Study& study) {
  std::vector<std::string> cells{study.axis == Axis::clock ? "lock_mhz" : "power_limit_watts", "clock_mhz",
                                 "held", "limited_by", "runs"};
  const auto add = [&](const std::string& name, const char* unit) {
    for (const char* part : {"", "_low", "_high"}) cells.push_back(output::csv_text(name + part + unit));
  };
  add("time", "_seconds");
  add("power", "_watts");
  add("energy", "_joules");
  for (const StudiedMetric& metric : study.metrics) add(metric.name, "");
  return cells;
}

std::vector<std::string> csv_cells(const Study& study, const Point& point) {
  const char* const held = point.hold == Hold::held ? "true" : "false";
  std::vector<std::string> cells{csv_number(point.setting), point.clock ? csv_number(point.clock->value) : "",
                                 point.hold == Hold::unverified ? "" : held,
                                 point.limiter == Limiter::none ? "" : std::string{name_of(point.limiter)},
                                 std::to_string(point.trials.size())};
  const auto add = [&](const std::optional<Estimate>& estimate) {
    cells.push_back(estimate ? csv_number(estimate->mean) : "");
    const auto interval = estimate ? estimate->interval() : std::nullopt;
    cells.push_back(interval ? csv_number(interval->low) : "");
    cells.push_back(interval ? csv_number(interval->high) : "");
  };
  for (const auto& estimate : {point.time, point.power, point.energy}) add(estimate);
  for (const StudiedMetric& metric : study.metrics) add(point.metric(metric.name));
  return cells;
}

TestCase case_of_point(const Study& study, const Point& point) {
  TestCase test{"gputare.sweep", setting_text(point.setting, study.axis)};
  for (const PointRun& trial : point.trials) {
    test.time += trial.time.value_or(0s);
    test.output_lines.push_back(describe_trial(trial, study.axis));
  }
  if (point.trials.empty()) {
    test.result = TestResult::skipped;
    test.reason = {"every run was disturbed: " + point.disturbed.back().objection};
  }
  return test;
}

// Only this case can fail, and it does just when the exit code is not 0. A clock that sags is a result and no
// failure.
TestCase case_of_the_whole(const Study& study) {
  TestCase test{"gputare.sweep", "verdict"};
  for (const auto& paragraphs : {answers(study), caveats(study)})
    for (const auto& paragraph : paragraphs) test.output_lines.push_back(paragraph.text);
  if (study.failure) {
    test.result = TestResult::error;
    test.reason = study.failure->error;
  } else if (!study.objections.empty()) {
    test.result = study.exit_code == exit_code::ok ? TestResult::skipped : TestResult::failure;
    test.reason = study.objections.front();
  }
  return test;
}

}  // namespace

std::string study_csv(const Study& study) {
  std::string text = output::csv_row(csv_heading(study));
  for (const Point& point : study.points) text += output::csv_row(csv_cells(study, point));
  return text;
}

output::TestReport study_junit(const Study& study) {
  output::TestSuite suite{
      "gputare sweep",
      {{"command", command_text(study.command)}, {"simulated", fmt::to_string(study.simulated)}},
      {case_of_the_whole(study)}};
  Seconds time{0};
  for (const Point& point : study.points) time += suite.cases.emplace_back(case_of_point(study, point)).time;
  return {"gputare sweep", time, {suite}};
}

}  // namespace gputare::sweep
