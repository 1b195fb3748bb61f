#include "commands/validate/results.hpp"

#include <algorithm>

#include "base/quantity_text.hpp"

namespace gputare::validate {

long Validation::count(CheckResult result) const {
  return std::ranges::count(checks, result, &FieldCheck::result);
}

int exit_code_of(const Validation& validation, const Summary& run) {
  if (run.complete && run.outcome != Outcome::judged) return run.exit_code;
  if (!validation.errors.empty()) return exit_code::error;
  if (validation.count(CheckResult::failed) > 0) return exit_code::wrong_telemetry;
  if (std::ranges::any_of(validation.checks, &FieldCheck::disturbed)) return exit_code::contaminated;
  const bool lacks_a_wanted_field = std::ranges::any_of(validation.checks, [](const FieldCheck& check) {
    return (check.named || check.counters_taken) && check.result == CheckResult::unsupported;
  });
  const bool did_nothing = validation.count(CheckResult::unsupported) == std::ssize(validation.checks);
  return lacks_a_wanted_field || did_nothing || !validation.complete ? exit_code::inconclusive
                                                                     : exit_code::ok;
}

std::vector<Error> errors_of(const Validation& validation, const Summary& run) {
  std::vector<Error> errors;
  for (const auto& error : {run.restore_error, run.error})
    if (error) errors.push_back(*error);
  if (run.outcome == Outcome::not_ready && run.gate) {
    const auto& blockers = run.gate->blockers;
    errors.push_back({"the GPUs were not ready after " + to_text(run.gate->waited) +
                          (blockers.empty() ? "" : ": " + blockers.front().message),
                      "see gputare who"});
  }
  errors.insert(errors.end(), validation.errors.begin(), validation.errors.end());
  return errors;
}

}  // namespace gputare::validate
