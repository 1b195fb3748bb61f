#include "commands/experiment/experiment.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/os/signals.hpp"
#include "base/quantity_text.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"

namespace gputare {
namespace {

Error why_not_ready(const Summary& run) {
  if (!run.gate || run.gate->blockers.empty()) return {"the GPUs were not ready in time"};
  const Blocker& first = run.gate->blockers.front();
  return {fmt::format("not ready after {}: {}", to_text(run.gate->waited), first.message), first.next_step};
}

Error why_it_failed(const Summary& run) {
  if (run.restore_error) return *run.restore_error;
  if (run.error) return *run.error;
  if (run.outcome == Outcome::not_ready) return why_not_ready(run);
  const std::string command = command_text(run.command);
  if (run.outcome == Outcome::time_limit)
    return {"a command was stopped at its --time-limit: " + command, "give it longer"};
  if (run.command_signal)
    return {fmt::format("a command was ended by {}: {}", describe_signal(*run.command_signal), command)};
  return {fmt::format("a command failed with exit code {}: {}", run.exit_code, command),
          "run it by itself to see why"};
}

}  // namespace

std::optional<Halt> halt_at(const Summary& run) {
  if (run.outcome == Outcome::judged) return std::nullopt;
  return Halt{run.outcome, run.exit_code, why_it_failed(run)};
}

bool is_failed_case(const Metric& metric) {
  return !metric.value && metric.flaw == Flaw::unfinished_work && !metric.completed_requests;
}

bool has_failed_by_its_cases(const Summary& run) {
  return run.outcome == Outcome::command_failed && !run.command_signal && run.verdict &&
         std::ranges::any_of(run.metrics, is_failed_case) &&
         std::ranges::any_of(run.metrics, [](const Metric& metric) { return metric.value.has_value(); });
}

std::optional<Halt> failure_of(const Experiment& experiment) {
  const auto& end = experiment.end;
  if (!end) return std::nullopt;
  return end->restore_error ? Halt{Outcome::restore_failed, exit_code::restore_failed, *end->restore_error}
                            : end->halt;
}

std::optional<std::string> stored_option(const ExperimentPlan& plan, std::string_view name) {
  const auto found = std::ranges::find(plan.options, name, &TypedFlag::name);
  return found == plan.options.end() ? std::nullopt : std::optional{found->value};
}

ExperimentPlan without_secrets(ExperimentPlan plan) {
  for (auto& words : plan.commands) words = masked(std::move(words));
  return plan;
}

std::string command_text(const std::vector<std::string>& words) {
  return words.size() == 3 && words[0] == "sh" && words[1] == "-c" ? words[2] : shell_words(words);
}

}  // namespace gputare
