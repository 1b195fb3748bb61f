#include "output/run/exports.hpp"

#include <fmt/format.h>

#include <iterator>
#include <map>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "output/formats/escape.hpp"
#include "output/run/summary.hpp"
#include "output/run/wording.hpp"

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

// A phase outside the judged part does not fail the run, so its case is only skipped.
void add_phase_cases(TestSuite& suite, const Summary& summary) {
  std::map<std::string_view, const Metric*> metrics;
  for (const Metric& metric : summary.metrics) metrics.emplace(metric.name, &metric);
  for (const Phase& phase : summary.phases) {
    TestCase& test = suite.cases.emplace_back(
        TestCase{.group = "gputare.phases", .name = phase.name, .time = phase.duration});
    const auto metric = metrics.find(phase.name);
    if (metric != metrics.end()) test.output_lines.push_back(metric_value_text(*metric->second));
    if (phase.attempts > 1) test.output_lines.push_back(fmt::format("attempts: {}", phase.attempts));
    for (const Finding& finding : phase.findings) add_finding(test, finding, summary);
    if (test.result != TestResult::passed && phase.verdict > summary.verdict)
      test.result = TestResult::skipped;
  }
}

constexpr std::size_t most_runs_in_detail = 50;

std::vector<Cell> overview_row(const Summary& summary, const Document& document) {
  return {summary.record,
          {document.headline, document.tone},
          summary.duration ? to_text(*summary.duration) : "-",
          summary.energy.amount ? to_text(*summary.energy.amount) : "-",
          shortened(shell_words(summary.command), 200)};
}

void add_in_detail(Document& all, const std::string& record, Document document) {
  all.blocks.emplace_back(Heading{record, true});
  all.blocks.emplace_back(Paragraph{document.headline + ". " + document.explanation, document.tone});
  std::ranges::move(document.blocks, std::back_inserter(all.blocks));
}

Document document_of_several(std::span<const JudgedRun> runs, std::span<const Contents> each) {
  std::vector<Document> documents;
  documents.reserve(each.size());
  for (const Contents& contents : each) documents.push_back(contents.document());
  Document all{.title = "gputare report", .tone = Tone::good};
  Table overview{{{"Record"}, {"Result"}, {"Time", true}, {"Energy", true}, {"Command"}}};
  std::map<std::string, int> counts;
  std::vector<std::size_t> order;
  std::size_t troubled = 0;
  for (const Tone tone : {Tone::bad, Tone::doubtful, Tone::good}) {
    for (std::size_t at = 0; at < documents.size(); ++at)
      if (documents[at].tone == tone) order.push_back(at);
    if (tone == Tone::doubtful) troubled = order.size();
  }
  overview.rows.reserve(order.size());
  for (const std::size_t at : order) {
    overview.rows.push_back(overview_row(runs[at].summary, documents[at]));
    all.simulated = all.simulated || documents[at].simulated;
    ++counts[lower_case(documents[at].headline)];
  }
  std::vector<std::string> tally;
  tally.reserve(counts.size());
  for (const auto& [headline, count] : counts) tally.push_back(fmt::format("{}: {}", headline, count));
  if (troubled > 0) all.tone = documents[order.front()].tone;
  all.headline = troubled > 0 ? fmt::format("Trouble in {} of {} runs", troubled, runs.size())
                              : fmt::format("No trouble in {} runs", runs.size());
  all.explanation = fmt::format("The gravest come first ({}).", join(tally, ", "));
  all.blocks.emplace_back(std::move(overview));
  if (order.size() > most_runs_in_detail) {
    order.resize(most_runs_in_detail);
    all.blocks.emplace_back(Paragraph{fmt::format("The first {} follow in detail.", order.size())});
  }
  for (const std::size_t at : order) add_in_detail(all, runs[at].summary.record, std::move(documents[at]));
  return all;
}

TestReport junit_of_several(std::span<const JudgedRun> runs, std::span<const Contents> each) {
  TestReport all{"gputare report"};
  for (std::size_t at = 0; at < runs.size(); ++at) {
    TestReport own = each[at].junit();
    all.time += own.time;
    for (TestSuite& suite : own.suites) suite.name += ": " + runs[at].summary.record;
    std::ranges::move(own.suites, std::back_inserter(all.suites));
  }
  return all;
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
    add_phase_cases(suite, summary);
  }
  if (summary.restore_error)
    suite.cases.push_back({.group = "gputare",
                           .name = "restore",
                           .result = TestResult::error,
                           .reason = *summary.restore_error});
  return {"gputare run", command_length(summary), {std::move(suite)}};
}

Detail detail_for(const OutputFiles& files) { return files.html ? page_detail : sparkline_detail; }

Contents contents_of(const JudgedRun& run) {
  return {.summary = text_of([&run] { return summary_json(run.summary); }),
          .document = [&run] { return run_document(run); },
          .junit = [&run] { return run_junit(run.summary); },
          .csv = [&run](Sink& sink) { return write_samples_csv({&run, 1}, sink); },
          .trace = [&run](Sink& sink) { return write_trace({&run, 1}, sink); }};
}

Contents contents_of_several(std::span<const JudgedRun> runs, const std::vector<Contents>& each) {
  return {.document = [runs, each] { return document_of_several(runs, each); },
          .junit = [runs, each] { return junit_of_several(runs, each); },
          .csv = [runs](Sink& sink) { return write_samples_csv(runs, sink); },
          .trace = [runs](Sink& sink) { return write_trace(runs, sink); }};
}

}  // namespace gputare::output
