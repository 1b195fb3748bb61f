#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "commands/validate/field_test.hpp"

namespace gputare::validate {

/// Folds a record's events into the checks. It reads no clock and no file, and judges each stretch on the
/// events before it, so a stored record gives what the live one gave.
class Checker {
 public:
  Checker() = default;
  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;

  void observe(const Event& event);
  /// Call it once, after the last event.
  Validation finish();

  /// The GPUs among `gpus` on which more load of this trial can still show something.
  [[nodiscard]] std::vector<std::string> taking_part(const Trial& trial,
                                                     const std::vector<std::string>& gpus) const;
  /// The load that is used for the power and clock fields.
  [[nodiscard]] LoadKind heaviest_load(const std::vector<std::string>& gpus) const;
  [[nodiscard]] bool step_is_done() const;
  /// Whether a reading of the current trial was wrong.
  [[nodiscard]] bool has_failure() const;

  std::function<void(const StepOrdered&, const GpuInfo&, const Measurement&)> on_point;
  std::function<void(const Trial&, std::span<const FieldCheck>)> on_checks;

 private:
  GpuTrace* find(const std::string& gpu);
  void plan(const ValidationPlanned& planned);
  void open_trial();
  void order(Time time, const StepOrdered& step);
  void take(const LoadOpened& worker);
  void take(const LoadApplied& load);
  void end_trial();
  void note_error(const GpuInfo& gpu, const Error& error);

  Scene scene_;
  std::map<std::string, GpuTrace> gpus_;
  std::vector<Trial> trials_;
  std::size_t current_ = 0;
  std::map<std::string, FieldTest> tests_;
  std::optional<StepOrdered> step_;
  /// Each load's error, and the indexes of its GPUs.
  std::vector<std::pair<Error, std::vector<int>>> load_errors_;
  Validation validation_;
};

}  // namespace gputare::validate
