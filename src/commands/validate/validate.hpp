#pragma once

#include <functional>
#include <optional>

#include "commands/validate/arguments.hpp"
#include "commands/validate/checker.hpp"
#include "commands/validate/output.hpp"
#include "session/run.hpp"

namespace gputare::validate {

struct Validated {
  Validation validation;
  RunResult run;
};

/// Makes `options` fit these fields: it chooses their GPUs, and skips the gate where another process's load
/// is to be watched.
Result<> adapt_options(Options& options, const ValidateOptions& wanted);

/// Runs the loads, and checks the readings as they come. `on_event` gets each of the record's events.
Validated run_validation(const Options& options, const ValidateOptions& wanted, ProgressPrinter& progress,
                         const std::function<void(const Event&)>& on_event);

/// Makes the checks of `run_validation` from the events of a stored record.
class StoredValidation {
 public:
  void observe(const Event& event);
  /// Gives nothing if the record is of another kind of run. Call it once, after the last event.
  std::optional<Validation> finish();

 private:
  std::optional<Checker> checker_;
};

}  // namespace gputare::validate
