#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "commands/compare/analysis.hpp"
#include "commands/compare/figures.hpp"
#include "judge/metrics/spec.hpp"
#include "record/codec/folders.hpp"
#include "session/rejudge.hpp"

namespace gputare::comparing {
namespace {

Result<std::vector<Path>> records_at(const Path& path) {
  if (is_experiment(path))
    return fail(
        fmt::format("{} is a whole experiment, with runs of more than one kind", path.native()),
        "see its answer with gputare report FOLDER, or name one side's records, as in FOLDER/*-b.jsonl");
  const auto names = list_folder(path);
  if (!names) return std::vector{path};
  std::vector<Path> records;
  for (const auto& name : *names)
    if (name.ends_with(record_extension)) records.push_back(path / name);
  std::ranges::sort(records);
  if (!records.empty()) return records;
  return fail(fmt::format("there is no record in {}", path.native()),
              "make some with gputare run --record FILE.jsonl");
}

std::string part_text(const PartWanted& part) {
  std::vector<std::string> texts;
  if (part.phase) {
    auto phases = part.other_phases;
    phases.push_back(*part.phase);
    std::ranges::sort(phases);
    texts.push_back(fmt::format("the phase{} '{}'", phases.size() > 1 ? "s" : "", join(phases, "' and '")));
  }
  // Each run may have had a file of its own.
  if (const auto window = parse_window(part.window.value_or("")))
    texts.push_back(fmt::format("the window from {} to {}", window->start_pointer, window->end_pointer));
  return texts.empty() ? "the whole run" : join(texts, " within ");
}

/// A record of run --suite --retries that has only the cases which its earlier attempts had spoiled.
struct Retry {
  Path record;
  std::vector<EarlierAttempt> earlier;
  std::set<std::string> cases;
};

class SideReader {
 public:
  explicit SideReader(const Flags& flags) : flags_(flags) {}

  Result<StoredSide> read(const std::vector<Path>& paths) {
    StoredSide side;
    for (const Path& path : paths) {
      const auto records = records_at(path);
      if (!records) return fail(records.error());
      for (const Path& record : *records)
        if (const auto added = add(record, side); !added) return fail(added.error());
    }
    while (!retries_.empty()) {
      const Retry retry = std::move(retries_.back());
      retries_.pop_back();
      if (const auto joined = join_earlier_attempts(retry, side); !joined) return fail(joined.error());
    }
    return side;
  }

 private:
  /// Adds the attempts that the user has not named. As in `run`, only a case's last attempt counts.
  Result<> join_earlier_attempts(const Retry& retry, StoredSide& side) {
    for (const auto& [run_id, name] : retry.earlier) {
      const Path beside = retry.record.parent_path() / Path{name}.filename();
      if (!record_of_run_.contains(run_id) && file_exists(beside))
        if (auto added = add(beside, side); !added) return added;
      if (!record_of_run_.contains(run_id))
        return fail(fmt::format("{} repeats only some cases, and its earlier attempt, {}, is missing",
                                retry.record.native(), beside.filename().native()),
                    "name the records of all the attempts, or keep them in one folder");
      const auto attempt = std::ranges::find(side.runs, run_id, &Summary::run_id);
      if (attempt == side.runs.end()) continue;
      std::erase_if(attempt->metrics,
                    [&](const Metric& metric) { return retry.cases.contains(metric.name); });
      if (!RunFigures{*attempt}.has_any_case() && side.runs.size() > 1) side.runs.erase(attempt);
    }
    return {};
  }

  Result<> add(const Path& record, StoredSide& side) {
    Retry retry{record};
    PartWanted recorded;
    auto run = judge_record(record, flags_, ResultFiles::leave, [&](const Event& event) {
      if (const auto* const header = std::get_if<RunStarted>(&event.body)) {
        recorded = header->policy.part;
        if (header->earlier_attempts) retry.earlier = *header->earlier_attempts;
      }
    });
    if (!run) return fail(run.error());
    if (auto alike = check_part(record, part_text(part_to_judge(recorded, flags_))); !alike) return alike;
    // A run that is counted twice would make the interval look narrower than it is.
    if (const auto [earlier, is_new] = record_of_run_.try_emplace(run->run_id, record); !is_new)
      return fail(fmt::format("{} and {} are the same run", earlier->second.native(), record.native()),
                  "name each run once");
    if (run->outcome == Outcome::judged && run->verdict != Verdict::contaminated)
      for (const GpuSummary& gpu : run->gpus)
        if (gpu.driver) side.drivers.insert(*gpu.driver);
    if (!retry.earlier.empty()) {
      if (run->complete && run->outcome == Outcome::judged)
        for (const Metric& metric : run->metrics) retry.cases.insert(metric.name);
      retries_.push_back(std::move(retry));
    }
    side.runs.push_back(std::move(*run));
    return {};
  }

  Result<> check_part(const Path& record, const std::string& part) {
    if (!first_part_) first_part_.emplace(record, part);
    const auto& [first_record, first_part] = *first_part_;
    if (part == first_part) return {};
    return fail(fmt::format("{} is judged by {}, and {} by {}", first_record.native(), first_part,
                            record.native(), part),
                "judge all alike, with --phase NAME or --whole-run");
  }

  const Flags& flags_;
  std::optional<std::pair<Path, std::string>> first_part_;
  std::map<std::string, Path> record_of_run_;
  std::vector<Retry> retries_;
};

}  // namespace

Comparison compare_records(const CompareOptions& options, const Flags& flags) {
  SideReader reader{flags};
  auto first = reader.read(options.records);
  if (!first) return comparison_of_failure(first.error());
  auto second = reader.read(options.against);
  if (!second) return comparison_of_failure(second.error());
  std::vector<const Summary*> all;
  all.reserve(first->runs.size() + second->runs.size());
  for (const StoredSide* const side : {&*first, &*second})
    for (const Summary& run : side->runs) all.push_back(&run);
  if (const auto named = check_metric_flags(flags, all); !named) return comparison_of_failure(named.error());
  return compare_stored(std::move(*first), std::move(*second), options);
}

}  // namespace gputare::comparing
