#include "commands/report/stored_runs.hpp"

#include <algorithm>
#include <map>

#include "judge/verdict/siblings.hpp"

namespace gputare {

Result<output::JudgedRun> judge_with_timeline(const RunInput& input, const Flags& flags, ResultFiles files,
                                              Detail detail, const OnEvent& on_event) {
  TimelineFold fold{detail};
  auto summary = judge_input(input, flags, files, [&](const Event& event) {
    fold.observe(event);
    if (on_event) on_event(event);
  });
  if (!summary) return fail(summary.error());
  Timeline timeline = std::move(fold).finish(input.name);
  if (input.can_be_read_again && !timeline.sources.empty()) timeline.sources.front().replay = input.read;
  return output::JudgedRun{std::move(*summary), std::move(timeline)};
}

std::vector<output::JudgedRun> merge_sibling_runs(std::vector<output::JudgedRun> runs) {
  std::vector<Summary> summaries;
  std::multimap<std::string, Timeline> timelines;
  for (auto& [summary, timeline] : runs) {
    timelines.emplace(summary.record, std::move(timeline));
    summaries.push_back(std::move(summary));
  }
  runs.clear();
  for (Summary& summary : merge_siblings(std::move(summaries))) {
    Timeline timeline;
    for (const auto& record :
         summary.merged_records.empty() ? std::vector{summary.record} : summary.merged_records)
      if (auto own = timelines.extract(record)) timeline.add_sibling(std::move(own.mapped()));
    runs.push_back({std::move(summary), std::move(timeline)});
  }
  return runs;
}

bool is_of_record(const output::JudgedRun& run, const Path& record) {
  return run.summary.record == record.native() ||
         std::ranges::count(run.summary.merged_records, record.native()) > 0;
}

}  // namespace gputare
