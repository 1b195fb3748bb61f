#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "commands/validate/fields.hpp"
#include "record/model/summary.hpp"

namespace gputare::validate {

/// What became of one reading.
enum class Mark { matched, missed, settling, retried, disturbed, unjudged };

/// What one stretch of a step gave on one GPU.
struct Measurement {
  StepRole role = StepRole::main;
  Ratio level{0};
  Unit unit = Unit::ratio;
  /// This is empty where the load does not say what to expect.
  std::optional<double> expected;
  /// The accepted range. It is empty where the reading cannot be judged.
  std::optional<double> least;
  std::optional<double> most;
  Reading<double> measured;
  Mark mark = Mark::unjudged;
  /// What the load reached: FLOP, or else bytes, a second.
  std::optional<double> flop_rate;
  std::optional<double> byte_rate;
};

/// `unjudged` means that nobody asked for a judgement.
enum class CheckResult { passed, failed, unsupported, unjudged };

constexpr auto names(CheckResult /*tag*/) {
  return std::to_array<Named<CheckResult>>({{CheckResult::passed, "passed"},
                                            {CheckResult::failed, "failed"},
                                            {CheckResult::unsupported, "unsupported"},
                                            {CheckResult::unjudged, "not judged"}});
}

/// One field on one GPU.
struct FieldCheck {
  /// The place of the check's trial in the plan.
  int trial = 0;
  Field field = Field::busy;
  bool named = false;
  GpuInfo gpu;
  CheckResult result = CheckResult::unsupported;
  /// Why the field failed, or could not be checked.
  Error reason;
  /// Whether another process was in the way.
  bool disturbed = false;
  /// These say why the field is unsupported, where the GPU itself is not the reason.
  bool load_failed = false;
  bool counters_taken = false;
  /// The longest that the sensor took to get halfway to a new level.
  std::optional<Seconds> lag;
  /// The UUID of the GPU whose telemetry it shows.
  std::optional<std::string> shows_gpu;
  Seconds duration{0};
  /// The readings, without those that a later reading of the same step has replaced.
  std::vector<Measurement> points;
};

struct Validation {
  std::vector<FieldCheck> checks;
  /// What kept loads from running.
  std::vector<Error> errors;
  /// What loads said of themselves, such as that a slower kernel stood in for one that failed.
  std::set<std::string> warnings;
  /// Whether every trial was taken to its end.
  bool complete = false;

  [[nodiscard]] long count(CheckResult result) const;
};

/// `run` is the summary of the same record.
int exit_code_of(const Validation& validation, const Summary& run);
/// The errors of the loads, and whatever kept the run from its start or its restore.
std::vector<Error> errors_of(const Validation& validation, const Summary& run);

}  // namespace gputare::validate
