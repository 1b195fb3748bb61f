#include "commands/report/stored_runs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "judge/verdict/part.hpp"
#include "judge/verdict/siblings.hpp"
#include "node/selection/gpu_list.hpp"
#include "record/codec/folders.hpp"
#include "record/codec/reader.hpp"
#include "session/suite/attempts.hpp"

namespace gputare {
namespace {

Result<Selected> narrowed(const Selected& watched, std::vector<GpuInfo> gpus, const std::string& list) {
  std::erase_if(gpus, [&](const GpuInfo& gpu) { return std::ranges::count(watched.gpus, gpu.uuid) == 0; });
  if (gpus.empty()) return watched;
  const auto chosen = selection::parse_gpu_list(gpus, list);
  if (!chosen) {
    std::vector<int> indexes(gpus.size());
    std::ranges::transform(gpus, indexes.begin(), &GpuInfo::index);
    return fail(chosen.error().what, fmt::format("there are readings of {}", label_indexes(indexes)));
  }
  Selected selected{.named = true};
  for (const auto& device : *chosen) selected.gpus.push_back(device.gpu->uuid);
  return selected;
}

/// An earlier attempt's record lies beside the last one's, and may have been renamed since.
Result<Path> find_attempt(const EarlierAttempt& attempt, const Path& last) {
  const Path folder = last.parent_path();
  Path named = folder / Path{attempt.record}.filename();
  const auto is_it = [&](const Path& file) {
    const auto header = is_stream(file) ? std::nullopt : read_record_header(file);
    return header && header->run_id == attempt.run_id;
  };
  if (is_it(named)) return named;
  for (const auto& name : list_folder(folder.empty() ? "." : folder).value_or(std::vector<std::string>{}))
    if (name.ends_with(record_extension) && is_it(folder / name)) return folder / name;
  return fail(
      fmt::format("this run repeated only some cases, and the record of an earlier attempt, {}, is missing",
                  named.filename().native()),
      "keep the records of all the attempts in one folder");
}

/// The attempts of a stored suite. They are judged by the same flags.
class StoredAttempts {
 public:
  StoredAttempts(const Flags& flags, AttemptsTimeline& timeline) : flags_(flags), timeline_(timeline) {}

  /// Takes the last attempt's events. Its header names the earlier attempts, which are read at once, since
  /// the timeline needs them first.
  void observe(const Event& event, const Path& record) {
    const auto* const header = std::get_if<RunStarted>(&event.body);
    if (header != nullptr && header->suite && !last_.header.suite) read_earlier(*header, record);
    last_.observe(event);
  }

  Summary finish(Summary last) && {
    if (!last_.header.suite) return last;
    last_.summary = std::move(last);
    attempts_.push_back(std::move(last_));
    return merge_attempts(attempts_, layered_.policy, lost_);
  }

 private:
  void read_earlier(const RunStarted& header, const Path& record) {
    layered_.policy = header.policy;
    std::ignore = apply_user_layers(flags_, layered_);
    layered_.policy.part = part_to_judge(header.policy.part, flags_);
    if (!header.earlier_attempts || is_a_part(layered_.policy.part)) return;
    for (const EarlierAttempt& earlier : *header.earlier_attempts) {
      const auto read = find_attempt(earlier, record).and_then([&](const Path& file) { return add(file); });
      if (!read && !lost_) lost_ = read.error();
    }
  }

  Result<> add(const Path& file) {
    EventSource source = [&file](const OnEvent& visit) { return read_record(file, visit); };
    if (const auto gpus = flags_.value_of("gpus")) source = with_chosen_gpus(std::move(source), *gpus);
    Attempt attempt;
    const auto observe = [&](const Event& event) {
      attempt.observe(event);
      timeline_.observe(event);
    };
    return judge_input({file, source, true}, flags_, ResultFiles::leave, observe).map([&](Summary&& summary) {
      attempt.summary = std::move(summary);
      attempts_.push_back(std::move(attempt));
    });
  }

  const Flags& flags_;
  AttemptsTimeline& timeline_;
  Options layered_;
  std::vector<Attempt> attempts_;
  Attempt last_;
  std::optional<Error> lost_;
};

}  // namespace

EventSource with_chosen_gpus(EventSource source, std::string list) {
  return [source = std::move(source), list = std::move(list)](const OnEvent& visit) -> Result<> {
    std::map<std::string, std::vector<GpuInfo>> gpus;
    // A log may bring a GPU later, with a new selection, so only a node's last one can be wrong.
    std::map<std::string, Error> errors;
    auto read = source([&](const Event& event) {
      if (const auto* const hello = std::get_if<Hello>(&event.body)) gpus[event.node] = hello->gpus;
      const auto* const watched = std::get_if<Selected>(&event.body);
      if (watched == nullptr) return visit(event);
      const auto selected = narrowed(*watched, gpus[event.node], list);
      errors.erase(event.node);
      if (!selected) errors.emplace(event.node, selected.error());
      visit({event.time, event.node, selected.value_or(*watched)});
    });
    return !read || errors.empty() ? read : fail(errors.begin()->second);
  };
}

void AttemptsTimeline::observe(const Event& event) {
  const auto* const header = std::get_if<RunStarted>(&event.body);
  if (header != nullptr && header->earlier_attempts && has_begun_) return later_.push_back(*header);
  has_begun_ = true;
  fold_.observe(event);
}

Timeline AttemptsTimeline::finish(const Summary& summary) && {
  const std::size_t earlier = std::min(later_.size(), summary.earlier_records.size());
  const auto record_of = [&](std::size_t attempt) {
    return attempt < earlier ? summary.earlier_records[attempt] : summary.record;
  };
  Timeline timeline = std::move(fold_).finish(record_of(0));
  // Every source counts its times from the first attempt's command, as the summary does.
  for (RunStarted& header : later_)
    timeline.sources.push_back(
        {record_of(timeline.sources.size()), std::move(header), timeline.sources.front().began});
  return timeline;
}

Result<output::JudgedRun> judge_with_timeline(const RunInput& input, const Flags& flags, ResultFiles files,
                                              Detail detail, const OnEvent& on_event) {
  AttemptsTimeline fold{detail};
  StoredAttempts attempts{flags, fold};
  auto last = judge_input(input, flags, files, [&](const Event& event) {
    attempts.observe(event, input.name);
    fold.observe(event);
    if (on_event) on_event(event);
  });
  if (!last) return fail(last.error());
  Summary summary = std::move(attempts).finish(std::move(*last));
  Timeline timeline = std::move(fold).finish(summary);
  if (input.can_be_read_again && !timeline.sources.empty()) timeline.sources.back().replay = input.read;
  return output::JudgedRun{std::move(summary), std::move(timeline)};
}

void drop_earlier_attempts(std::vector<output::JudgedRun>& runs) {
  std::set<std::string> merged;
  for (const auto& [summary, timeline] : runs)
    for (const Timeline::Source& source : timeline.sources)
      if (source.header.run_id != summary.run_id) merged.insert(source.header.run_id);
  const auto is_merged = [&](const output::JudgedRun& run) { return merged.contains(run.summary.run_id); };
  // Damaged records may each name the other.
  if (!std::ranges::all_of(runs, is_merged)) std::erase_if(runs, is_merged);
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
