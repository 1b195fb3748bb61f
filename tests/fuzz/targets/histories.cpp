// A file's way through `gputare history`: summaries, a data.js or a CSV, its series, and every output.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "commands/history/output.hpp"
#include "fuzz/target.hpp"
#include "judge/metrics/document.hpp"

namespace gputare::fuzz {
namespace {

void check_series(const history::Series& series) {
  std::size_t earlier = 0;
  for (const history::Difference& change : series.changes) {
    require(earlier <= change.previous && change.previous < change.first && change.first <= change.last &&
                change.last < series.points.size(),
            "changes are in order, and within their series");
    require(series.points[change.first].use == history::Use::counted, "a run that is left out is no change");
    require(change.interval && change.interval->low <= change.ratio && change.ratio <= change.interval->high,
            "a change lies within its interval");
    earlier = change.first;
  }
}

void check_history(std::string_view input) {
  history::Store store;
  if (const auto read = history::read_text(input, "file", {}, store); !read)
    return require(store.runs.empty() && !read.error().what.empty(),
                   "a refused file has a cause, and adds no run");
  history::put_in_order(store);
  const auto found = history::analyse(store.runs, {});
  require(found.has_value(), "any runs make a history");
  std::ranges::for_each(found->series, check_series);
  require_printable(render_history(*found, {}, true));
  require(Document::accept(history_json(*found, store.troubles)), "the JSON is valid");
  const auto contents = export_contents(*found, store.troubles);
  require_printable(to_markdown(contents.document()));
  require_printable(to_junit(contents.junit()));

  if (!std::ranges::all_of(store.runs, [](const history::StoredRun& run) { return !run.id.empty(); })) return;
  history::Store twice;
  for (const char* const file : {"file", "copy"})
    require(history::read_text(input, file, {}, twice).has_value(), "a file reads the same again");
  history::put_in_order(twice);
  require(twice.runs.size() == store.runs.size(), "a run that is given twice counts once");
}

/// `run` takes the run's number and a value, which steps up after six runs.
std::string twelve_runs(std::string_view run, std::string_view separator) {
  std::string text;
  for (int number = 10; number < 22; ++number)
    text += fmt::format("{}{}", number > 10 ? separator : "",
                        fmt::format(fmt::runtime(run), number, (number < 16 ? 100 : 110) + number % 3 * 0.1));
  return text;
}

Texts history_seeds() {
  return {
      "time,commit,verdict,gemm (ms),tok/s\n" + twelve_runs("2026-08-{0},c{0},clean,{1},{0}", "\n") +
          "\n2026-08-30,d,contaminated,,\n",
      "Date;Commit;x\r\n" + twelve_runs("17775157{0};\"c{0}\";{1}", "\r\n"),
      R"(window.BENCHMARK_DATA = {"entries": {"GPU": [)" +
          twelve_runs(
              R"({{"commit": {{"id": "c{0}", "timestamp": "2026-08-{0}T01:02:03Z"}}, "date": 17775157{0}000, )"
              R"("tool": "customBiggerIsBetter", "benches": [{{"name": "a\u00e9", "unit": "ns", "value": {1}}}]}})",
              ",") +
          "]}}",
      twelve_runs(
          R"({{"outcome": "judged", "verdict": "clean", "run_id": "r{0}", "commit": "c{0}", "dirty": false, )"
          R"("start_unix_seconds": 17775157{0}, "labels": {{"k": "v"}}, "command": ["./bench"], "metrics": {{"a": {1}}}, )"
          R"("metric_details": [{{"name": "a", "unit": "ms", "better": "lower", "error": null}}], )"
          R"("phases": [{{"name": "a", "verdict": "clean", "clock_mean_mhz": 14{0}, "findings": []}}], )"
          R"("gpus": [{{"uuid": "GPU-1", "name": "H100", "driver_version": "580", "settings": {{"clock_mhz": 1410}}}}], )"
          R"("findings": [{{"rule": "gpu-unused", "effect": "note", "message": "m"}}]}})",
          "\n")};
}

const Registration histories_target{[] {
  return Target{"histories",
                check_history,
                history_seeds,
                {"inconclusive", "failed", "command-failed", "not-ready", "unfinished-work", "null", "1e308",
                 "1e-308", "-1", "NaN", "\\ud800", "us", "higher", "\t"},
                500};
}};

}  // namespace
}  // namespace gputare::fuzz
