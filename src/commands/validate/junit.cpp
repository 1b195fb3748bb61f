#include <fmt/format.h>

#include <map>

#include "commands/validate/exports.hpp"

namespace gputare::validate {
namespace {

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
  for (const Point& point : check.points)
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

}  // namespace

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

}  // namespace gputare::validate
