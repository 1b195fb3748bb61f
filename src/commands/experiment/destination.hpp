#pragma once

#include <string>
#include <vector>

#include "base/os/unique_fd.hpp"
#include "commands/experiment/experiment.hpp"

namespace gputare {

/// The folder that --record names, and the earlier experiment in it. No other experiment is written there
/// while this object lives.
class Destination {
 public:
  /// Locks the folder's index and changes nothing. It fails if an experiment in the folder could replace a
  /// file that belongs to no experiment.
  static Result<Destination> reservation(const Path& folder);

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
