#include "experiment/compare/stored_sides.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "experiment/compare/analysis.hpp"
#include "record/folders.hpp"
#include "record/reader.hpp"
#include "run/rejudge.hpp"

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

void note_drivers(const Summary& run, std::set<std::string>& drivers) {
  std::ignore = read_record(run.record, [&](const Event& event) {
    const auto* const hello = std::get_if<Hello>(&event.body);
    if (hello == nullptr) return;
    for (const DriverInfo& driver : hello->drivers)
      if (driver.version && std::ranges::any_of(run.gpus, [&](const GpuSummary& gpu) {
            return gpu.info.vendor == driver.vendor;
          }))
        drivers.insert(*driver.version);
  });
}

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
    return side;
  }

 private:
  Result<> add(const Path& record, StoredSide& side) {
    auto run = judge_record(record, flags_);
    if (!run) return fail(run.error());
    // Counted twice, it would make the interval look narrower than it is.
    if (const auto [earlier, is_new] = record_of_run_.try_emplace(run->run_id, record); !is_new)
      return fail(fmt::format("{} and {} are the same run", earlier->second.native(), record.native()),
                  "name each run once");
    if (run->outcome == Outcome::judged && run->verdict != Verdict::contaminated)
      note_drivers(*run, side.drivers);
    side.runs.push_back(std::move(*run));
    return {};
  }

  const Flags& flags_;
  std::map<std::string, Path> record_of_run_;
};

}  // namespace

Comparison compare_records(const Options& options, const Flags& flags) {
  SideReader reader{flags};
  auto first = reader.read(options.compare.records);
  if (!first) return comparison_of_failure(first.error());
  auto second = reader.read(options.compare.against);
  if (!second) return comparison_of_failure(second.error());
  return compare_stored(std::move(*first), std::move(*second), options);
}

}  // namespace gputare::comparing
