#pragma once

#include <optional>
#include <string>
#include <vector>

#include "judge/metrics/result_files.hpp"
#include "session/workload/relay.hpp"
#include "session/workload/workload.hpp"

namespace gputare {

/// What is wrong with --metric and the directions together, as far as it can be told before the run.
Result<> check_metric_options(const Options& options);

/// For a mistyped --higher-is-better or --lower-is-better.
Error names_no_metric(const Direction& direction);

/// Gathers what one run's command says of itself: --metric and --window, and the end of output that is
/// hidden.
class MetricWatch {
 public:
  explicit MetricWatch(const Options& options);

  /// Just before the workload starts.
  Result<> attach(Workload& workload);
  /// As soon as it has ended.
  void note_end();
  /// The record's events. Call it after the restore, since a file may be large or slow.
  std::vector<Event::Body> read();
  /// Waits until the command's output is out, so that ours comes after it. Returns the warnings.
  std::vector<Error> conclude(Supervisor& supervisor, bool may_wait);

  [[nodiscard]] const std::string& output_tail() const { return tail_; }

 private:
  const Options& options_;
  std::optional<WindowSpec> window_;
  std::optional<ResultReader> files_;
  std::optional<Relay> relay_;
  bool ended_ = false;
  std::string tail_;
  std::vector<Error> warnings_;
};

}  // namespace gputare
