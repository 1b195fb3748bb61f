// github-action-benchmark's data.js: window.BENCHMARK_DATA = {"entries": {SUITE: [RUN, ...]}}.

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <unordered_map>

#include "base/date_text.hpp"
#include "commands/history/json_cursor.hpp"
#include "commands/history/runs.hpp"
#include "judge/metrics/spec.hpp"

namespace gputare::history {
namespace {

Metric bench_at(JsonCursor& json) {
  Metric bench;
  json.members([&](Text key) {
    if (key == "name") bench.name = json.text();
    if (key == "unit") bench.unit = json.text();
    if (key != "value") return;
    if (json.peek() != '"') {
      bench.value = json.number();
    } else if (const auto number = parse_real(json.text())) {
      bench.value = *number;
    }
  });
  return bench;
}

/// The action takes the direction from the tool. Only the custom tools state it, and the others' units tell
/// it.
std::optional<Better> direction_of_tool(std::string_view tool) {
  if (tool == "customBiggerIsBetter") return Better::higher;
  return tool == "customSmallerIsBetter" ? std::optional{Better::lower} : std::nullopt;
}

std::vector<Figure> figures_of(std::span<const Metric> benches, std::string_view tool, Kinds& kinds) {
  std::vector<Figure> figures;
  std::unordered_map<std::string, int> uses;
  for (const Metric& bench : benches) {
    // Google Benchmark lists the spread of its repetitions as if it were a case.
    if (tool == "googlecpp" && (bench.name.ends_with("_cv") || bench.name.ends_with("_stddev"))) continue;
    // Go gives a name once for each repetition, and for each package that has it.
    const int use = ++uses[bench.name];
    const std::string name = use == 1 ? bench.name : fmt::format("{} #{}", bench.name, use);
    figures.push_back({kinds.find(name, bench.unit, direction_of_tool(tool)), bench.value,
                       bench.value ? Use::counted : Use::failed, bench.value ? "" : "it has no value"});
  }
  return figures;
}

StoredRun entry_at(JsonCursor& json, Kinds& kinds) {
  StoredRun run;
  std::optional<Seconds> committed;
  std::string tool;
  std::vector<Metric> benches;
  json.members([&](Text key) {
    if (key == "commit")
      json.members([&](Text inner) {
        if (inner == "id") run.commit = json.text();
        if (inner == "timestamp") committed = DateReader{}.read(json.text());
      });
    if (key == "date")
      if (const auto milliseconds = json.number()) run.time = Seconds{*milliseconds / 1000};
    if (key == "tool") tool = json.text();
    if (key == "benches") json.items([&] { benches.push_back(bench_at(json)); });
  });
  if (!run.time) run.time = committed;
  run.figures = figures_of(benches, tool, kinds);
  return run;
}

}  // namespace

Result<> read_action_data(std::string_view text, const std::string& file, Store& store) {
  std::vector<StoredRun> runs;
  JsonCursor json{text, std::min(text.find('{'), text.size())};
  const auto read_suite = [&](Text suite) {
    json.items([&] {
      StoredRun& run = runs.emplace_back(entry_at(json, store.kinds));
      run.file = file;
      run.setup.labels.emplace("suite", suite);
    });
  };
  try {
    json.members([&](Text key) {
      if (key == "entries") json.members(read_suite);
    });
  } catch (const JsonCursor::Damage& damage) {
    for (const StoredRun& run : runs)
      store.damaged.push_back({.file = file, .time = run.time, .commit = run.commit, .setup = run.setup});
    return fail(fmt::format("in line {}, {}", std::ranges::count(text.substr(0, json.place()), '\n') + 1,
                            damage.what()));
  }
  if (runs.empty()) return fail("it has no runs");
  std::ranges::move(runs, std::back_inserter(store.runs));
  return {};
}

}  // namespace gputare::history
