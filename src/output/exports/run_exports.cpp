#include "output/exports/run_exports.hpp"

#include <fmt/format.h>

#include <iterator>
#include <map>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "output/exports/escape.hpp"
#include "output/run_summary.hpp"

namespace gputare::output {
namespace {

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
