#pragma once

// What one run gives to a comparison: its metrics, and how far each of them can be trusted.

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "judge/metrics/spec.hpp"
#include "record/model/summary.hpp"

namespace gputare::comparing {

/// Finds a run's metrics by name, and among them the run's own time and energy. It refers to the summary.
class RunFigures {
 public:
  explicit RunFigures(const Summary& run);

  /// Gives null if the run has no such metric.
  [[nodiscard]] const Metric* find(std::string_view name) const;
  /// Whether the run has both a metric and a phase of this name.
  [[nodiscard]] bool has_case(std::string_view name) const;
  [[nodiscard]] bool has_any_case() const;
  /// Gives null unless the metric is a case.
  [[nodiscard]] const Phase* phase_of(std::string_view name) const;

  /// A case has the verdict of its phase, and any other metric has that of the run.
  [[nodiscard]] Verdict verdict_of(std::string_view name) const;
  /// The gravest finding behind `verdict_of`.
  [[nodiscard]] std::string objection_to(std::string_view name) const;
  /// The best verdict of these metrics, or the run's if there are none.
  [[nodiscard]] Verdict best_verdict_of(std::span<const std::string> names) const;

 private:
  const Summary& run_;
  Metric time_;
  Metric energy_;
  std::unordered_map<std::string_view, const Metric*> metrics_;
  std::unordered_map<std::string_view, const Phase*> phases_;
};

/// Whether `name` is `group` itself, or one of the cases under it, as gemm/256 is under gemm. Every name is
/// under the empty group.
bool is_under(std::string_view group, std::string_view name);

/// The names of the run's metrics that are under one of `wanted`, and of its time and energy if they are
/// wanted by name. If `wanted` is empty, they are all of its metrics, or else its wall time.
std::vector<std::string> names_to_compare(const Summary& run, std::span<const std::string> wanted);

/// Whether the benchmark gave a number for the metric, but one that measures nothing.
bool is_void(const Metric& metric);

/// The metric's value, if a ratio can be taken of it.
Result<double> usable_value(const Metric& metric, const Summary& run);

/// Refuses a run in which a result file cannot be read, or in which an undisturbed metric that `sources` or
/// `wanted` name by itself has no usable value. A case of a result file may fail, and so may a void metric.
Result<> check_named_metrics(const Summary& run, std::span<const MetricSpec> sources,
                             std::span<const std::string> wanted);

/// "foreign-process: pid 812 (python) used the GPU", of a run or a phase that is not clean.
std::string gravest_finding(std::span<const Finding> findings);

/// "a, b, c and 2 more".
std::string list_of(std::span<const std::string> names);

}  // namespace gputare::comparing
