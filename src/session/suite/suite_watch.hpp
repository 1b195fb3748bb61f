#pragma once

#include <poll.h>

#include <span>
#include <string>
#include <vector>

#include "session/suite/suite.hpp"

namespace gputare {

/// Follows one run of a suite through a named pipe, and turns its cases into marks and metrics.
class SuiteWatch {
 public:
  /// If `only` is not empty, no other case gets a mark or a metric, even if the suite runs it.
  SuiteWatch(Suite& suite, std::span<const std::string> only, const std::string& run_id);
  ~SuiteWatch();
  SuiteWatch(const SuiteWatch&) = delete;
  SuiteWatch& operator=(const SuiteWatch&) = delete;

  /// Call this just before the suite starts.
  Result<Suite::Launch> begin();

  /// `take_marks` has work when this is ready.
  [[nodiscard]] pollfd interest() const { return {.fd = pipe_.get(), .events = POLLIN}; }
  /// Returns the marks of the cases that have ended since the last call. A case's name is known only at its
  /// end, so its first mark lies in the past. None lies before `start` or after `end`.
  std::vector<Event> take_marks(Time start, Time end);

  /// Returns the cases' metrics once the suite has ended, and brings its result files up to date.
  std::vector<Metric> end(std::vector<Error>& warnings);

  [[nodiscard]] bool has_all_cases() const { return only_.empty(); }
  /// Whether --metric may be read. A file that a run of some cases has left alone tells nothing about that
  /// run.
  [[nodiscard]] bool leaves_fresh_files() const { return only_.empty() || suite_.merges(); }

 private:
  [[nodiscard]] bool is_wanted(const std::string& name) const {
    return only_.empty() || only_.contains(name);
  }

  Suite& suite_;
  CaseNames only_;
  Path path_;
  UniqueFd pipe_;
  Time last_boundary_;
};

}  // namespace gputare
