#include <fmt/format.h>

#include <map>

#include "base/text.hpp"
#include "output/exports/run_exports.hpp"
#include "output/run_wording.hpp"

namespace gputare::output {
namespace {

/// The first finding that is no note decides the result, since the gravest come first.
void add_finding(TestCase& test, const Finding& finding, const Summary& summary) {
  const std::string text =
      fmt::format("{}: {}{}", name_of(finding.rule), finding.message, when_text(finding, summary));
  test.output_lines.push_back(fmt::format("{}: {}", name_of(finding.effect), text));
  if (finding.effect == Effect::note || test.result != TestResult::passed) return;
  test.reason = {text, finding.next_step};
  if (summary.verdict_exit_code == exit_code::ok) {
    test.result = TestResult::skipped;  // by --fail-on
  } else {
    test.result = finding.effect == Effect::contaminated ? TestResult::failure : TestResult::error;
  }
}

TestCase command_case(const Summary& summary) {
  TestCase test{.group = "gputare", .name = "command", .time = command_length(summary)};
  test.output_lines.push_back(shell_words(summary.command));
  for (const Metric& metric : summary.metrics)
    test.output_lines.push_back(fmt::format("{}: {}{}", metric.name, metric_value_text(metric),
                                            metric.error ? ": " + metric.error->what : ""));
  if (!summary.verdict) {
    test.result = TestResult::error;
    test.reason = summary.error.value_or(Error{"the GPUs were not ready", "see gputare who"});
    if (summary.gate)
      for (const Blocker& blocker : summary.gate->blockers) test.output_lines.push_back(blocker.message);
  } else if (const auto failure = failure_text(summary)) {
    test.result = TestResult::failure;
    test.reason = {*failure};
  }
  return test;
}

void add_verdict_cases(TestSuite& suite, const Summary& summary) {
  const Places places{summary};
  const std::size_t of_the_run = suite.cases.size();
  suite.cases.push_back({.group = "gputare", .name = "run"});
  std::map<std::pair<std::string, std::string>, std::size_t> case_of;
  for (const GpuSummary& gpu : summary.gpus) {
    case_of[{gpu.node, gpu.info.uuid}] = suite.cases.size();
    suite.cases.push_back({.group = "gputare", .name = gpu_label(places, gpu.node, gpu.info.uuid)});
  }
  for (const Finding& finding : summary.findings) {
    const auto own = case_of.find({finding.node, finding.gpu.value_or("")});
    add_finding(suite.cases.at(own == case_of.end() ? of_the_run : own->second), finding, summary);
  }
}

}  // namespace

TestReport run_junit(const Summary& summary) {
  TestSuite suite{.name = "gputare run",
                  .properties = {{"outcome", std::string{name_of(summary.outcome)}},
                                 {"simulated", fmt::to_string(summary.simulated)},
                                 {"record", summary.record}}};
  if (!summary.log) suite.cases.push_back(command_case(summary));
  if (summary.verdict) {
    suite.properties.emplace_back("verdict", name_of(*summary.verdict));
    add_verdict_cases(suite, summary);
  }
  if (summary.restore_error)
    suite.cases.push_back({.group = "gputare",
                           .name = "restore",
                           .result = TestResult::error,
                           .reason = *summary.restore_error});
  return {"gputare run", command_length(summary), {std::move(suite)}};
}

}  // namespace gputare::output
