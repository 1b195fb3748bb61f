#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "judge/metrics/result_files.hpp"
#include "session/suite/suite_watch.hpp"
#include "session/workload/relay.hpp"
#include "session/workload/workload.hpp"

namespace gputare {

/// Checks --metric and the directions against each other, as far as that is possible before the run.
Result<> check_metric_options(const Options& options);

/// The error for a mistyped --higher-is-better or --lower-is-better.
Error names_no_metric(const Direction& direction);

/// Gathers what one run's command reports about itself, which is --metric, --window, the cases of --suite,
/// and the end of any hidden output.
class MetricWatch {
 public:
  /// `suite` is null unless the command is one.
  MetricWatch(const Options& options, bool hides_output, SuiteWatch* suite);

  /// Call this just before the workload starts. It may add to the workload's environment.
  Result<> attach(Workload& workload, std::vector<VariableChange>& environment);
  /// Call this as soon as the workload has ended, with the metrics that it has reported by its marks.
  void note_end(std::vector<Metric> reported);
  /// Returns the events for the record. Call it after the restore, since a file may be large or slow.
  std::vector<Event::Body> read();
  /// Waits until the command's output is out, so that gputare's comes after it. Returns the warnings.
  std::vector<Error> conclude(Supervisor& supervisor, bool may_wait);

  [[nodiscard]] const std::string& output_tail() const { return tail_; }

 private:
  std::vector<Metric> read_metrics(std::span<const Metric> matched);

  const Options& options_;
  bool hides_output_;
  SuiteWatch* suite_;
  std::optional<WindowSpec> window_;
  std::optional<ResultReader> files_;
  std::optional<Relay> relay_;
  bool ended_ = false;
  std::vector<Metric> reported_;
  std::string tail_;
  std::vector<Error> warnings_;
};

}  // namespace gputare
