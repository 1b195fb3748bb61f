#pragma once

// An experiment's folder holds its runs' records, and an index in JSON Lines that names them.

#include <optional>
#include <string>
#include <vector>

#include "base/os/unique_fd.hpp"
#include "commands/experiment/experiment.hpp"

namespace gputare {

/// The limit exists because every run's summary is held in memory.
constexpr std::size_t most_runs_of_an_experiment = 50'000;

/// Writes the index. Each line is appended at once, so that a crash leaves a readable start.
class IndexWriter {
 public:
  /// Starts an index in `folder`, where it replaces an earlier one, or else in a new folder beside the
  /// default records.
  static Result<IndexWriter> create(const std::optional<Path>& folder, const ExperimentPlan& plan);

  Result<> add_run(const ExperimentRun& run);
  Result<> add_dropped(const std::vector<std::string>& records);
  Result<> add_end(const ExperimentEnd& end);

  [[nodiscard]] const Path& folder() const { return folder_; }

 private:
  IndexWriter(Path folder, UniqueFd file) : folder_(std::move(folder)), file_(std::move(file)) {}

  static Result<IndexWriter> create_in(const Path& folder, const ExperimentPlan& plan);
  Result<> append(const std::string& line);

  Path folder_;
  UniqueFd file_;
};

/// Keeps other experiments out of the folder for as long as its index is open.
Result<> lock_index(const UniqueFd& index, const Path& folder);

Error cannot_write_in(const Path& folder, SystemError error);

/// Reads all of an experiment but its runs' summaries. A last line that was cut off is skipped.
Result<Experiment> read_index(const Path& folder);

/// The folder that --record names, and the earlier experiment in it. No other experiment is written there
/// while this object lives.
class Destination {
 public:
  /// Locks the folder's index and changes nothing. It fails if an experiment in the folder could replace a
  /// file that belongs to no experiment.
  static Result<Destination> reserve(const Path& folder);

  /// Whether the earlier experiment has a run that counts.
  [[nodiscard]] bool holds_a_result() const { return holds_a_result_; }
  [[nodiscard]] const Path& folder() const { return folder_; }

  void remove_earlier_records() const;

  /// Moves a finished experiment here, in place of the earlier one, and corrects its paths. If that fails,
  /// the experiment is still whole where it was.
  Result<> receive(Experiment& experiment);

 private:
  explicit Destination(Path folder) : folder_(std::move(folder)) {}

  Result<> survey();
  Result<> copy_in(const Experiment& experiment);

  Path folder_;
  UniqueFd index_;
  std::vector<std::string> earlier_records_;
  bool holds_a_result_ = false;
};

/// "007-a.jsonl", or "001-a-warmup.jsonl", which *-a.jsonl does not match.
std::string record_name(std::size_t number, const RunPlace& place);

}  // namespace gputare
