#pragma once

#include <map>
#include <optional>
#include <string>

#include "record/model/process.hpp"

namespace gputare {

/// Asks `squeue` about the jobs whose environment we may not read: once for each, and for `limit` in all.
class JobDirectory {
 public:
  explicit JobDirectory(Seconds limit) : time_left_(limit) {}

  void complete(ProcessFacts& process);

  /// squeue was needed, and did not answer in time.
  [[nodiscard]] bool timed_out() const { return timed_out_; }

 private:
  std::optional<JobDetails> ask(const SlurmStep& step);

  Seconds time_left_;
  bool timed_out_ = false;
  std::map<std::string, std::optional<JobDetails>> answers_;
};

}  // namespace gputare
