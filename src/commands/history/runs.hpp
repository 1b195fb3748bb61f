#pragma once

// The runs of a history, whichever kind of file they come from.

#include <array>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/os/files.hpp"
#include "record/model/summary.hpp"
#include "session/config/layers.hpp"

namespace gputare::history {

/// Whether a figure counts, or why it is left out. No ratio can be taken of an `unusable` one.
enum class Use { counted, unusable, inconclusive, failed, contaminated };

constexpr auto names(Use /*tag*/) {
  return std::to_array<Named<Use>>({{Use::counted, "counted"},
                                    {Use::unusable, "unusable"},
                                    {Use::inconclusive, "inconclusive"},
                                    {Use::failed, "failed"},
                                    {Use::contaminated, "contaminated"}});
}

/// What one run says of one metric.
struct Figure {
  /// The metric's name, unit and direction, which `Kinds` owns.
  const Metric* kind = nullptr;
  std::optional<double> value;
  Use use = Use::counted;
  /// Why it is left out.
  std::string reason;
  /// The clock at which it was measured.
  std::optional<Megahertz> clock;
};

/// What keeps series apart. A text is empty where the file does not tell it.
struct Setup {
  std::string model;
  std::string settings;
  Labels labels;

  auto operator<=>(const Setup&) const = default;
};

/// What can change from run to run of one series. A text is empty where the file does not tell it.
struct Circumstances {
  std::string driver;
  std::string gpus;
  std::string power_limit;
  std::string command;
};

struct StoredRun {
  std::string file;
  /// It is empty unless gputare made the run.
  std::string id;
  std::optional<Seconds> time;
  std::string commit;
  bool dirty = false;
  bool simulated = false;
  Setup setup;
  Circumstances circumstances;
  /// The run as a whole, which stands for the figures that it did not get to.
  Use use = Use::counted;
  std::string reason;
  std::vector<Figure> figures;

  /// Whether this run, which may have got no GPUs and so not know them, was perhaps meant as another of
  /// `other`.
  [[nodiscard]] bool may_repeat(const StoredRun& other) const {
    return setup.model.empty() ? setup.labels == other.setup.labels : setup == other.setup;
  }
  /// A table may count its runs in place of dating them.
  [[nodiscard]] bool is_dated() const { return time > 24h * 365; }
};

/// Keeps each metric's name, unit and direction once, for all the runs that have it.
class Kinds {
 public:
  /// Without a direction, the unit and the name decide.
  const Metric* find(std::string_view name, std::string_view unit, std::optional<Better> better);

 private:
  std::deque<Metric> kinds_;
  std::unordered_map<std::string, const Metric*> by_key_;
  std::string key_;
};

/// All that has been read. The runs refer to `kinds`.
struct Store {
  Kinds kinds;
  std::vector<StoredRun> runs;
  /// What could not be read. Each message names its file.
  std::vector<Error> troubles;
  /// The runs that could not be read, with as much as tells them apart. One with no time is the last of its
  /// file. See `put_in_order`.
  std::vector<StoredRun> damaged;
};

/// Reads files and folders, and gives each run once, oldest first. Records are judged by `flags`. `picked`
/// are the metrics that the user named, since gputare's own figures are taken only if they are among them.
Store read_store(std::span<const std::string> paths, const Flags& flags, std::span<const std::string> picked);

/// Takes a summary's metrics, or its wall time if it has none.
StoredRun run_of(const Summary& summary, std::span<const std::string> picked, Kinds& kinds);

/// What can be said of a run from its start alone.
StoredRun damaged_run(std::string file, std::string id, const Provenance& provenance);

// These add a file's runs to the store. The text is the whole file, and an error does not name the file.

/// Summaries one after another, as in JSON Lines, or in a list. One that is damaged costs only itself.
Result<> read_summaries(std::string_view text, const std::string& file, std::span<const std::string> picked,
                        Store& store);
/// github-action-benchmark's data.js, or the same without its first words.
Result<> read_action_data(std::string_view text, const std::string& file, Store& store);
Result<> read_csv(std::string_view text, const std::string& file, Store& store);
/// Any of those three, by its content.
Result<> read_text(std::string_view text, const std::string& file, std::span<const std::string> picked,
                   Store& store);

/// Orders the runs by time, and drops those that are there twice. A rerun of a commit that had something
/// left out goes back to that commit's place. A damaged run that is among the newest counts as failed, since
/// the run before it must not pass in its place.
void put_in_order(Store& store);

}  // namespace gputare::history
