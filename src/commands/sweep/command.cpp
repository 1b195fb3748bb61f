#include "commands/sweep/command.hpp"

#include <fmt/format.h>

#include "base/os/user.hpp"
#include "commands/subcommand.hpp"
#include "commands/sweep/conduct.hpp"
#include "commands/sweep/output.hpp"
#include "output/console.hpp"
#include "output/exports/outputs.hpp"

namespace gputare {
namespace {

/// Refuses flags that contradict the sweep. A config file may have the same keys for `run`, and the sweep's
/// values then win.
Result<> check_sweep_flags(const Invocation& invocation, const SweepOptions& swept) {
  if (invocation.flag("lock-optional"))
    return fail("a sweep cannot go on without its settings", "leave out --lock-optional");
  const auto* const fixed = swept.power_limits.empty() ? "lock-clocks" : "power-limit";
  if (!invocation.flag(fixed) || (swept.power_limits.empty() && swept.clocks.empty() && !swept.searches))
    return {};
  return fail(fmt::format("--{} would hold still what is swept", fixed), "leave it out");
}

CommandResult result_of(const sweep::Study& study, bool as_json, const output::OutputFiles& files) {
  CommandResult result{.exit_code = study.exit_code,
                       .as_json = as_json,
                       .text = sweep::study_text(study, output_style()),
                       .json = sweep::study_json(study)};
  result.written =
      output::write_outputs(files, {.summary = output::text_of([&] { return result.json; }),
                                    .document = [&] { return sweep::study_document(study); },
                                    .junit = [&] { return sweep::study_junit(study); },
                                    .csv = output::text_of([&] { return sweep::study_csv(study); })});
  add_halt(result, study.failure);
  return result;
}

CommandResult failure_of_sweep(const Invocation& invocation, const Error& error) {
  return result_of(sweep::study_of_failure(error), invocation.wants_json(), {});
}

Result<CommandResult> sweep_setting(const Invocation& invocation) {
  const auto options = resolve_options<SweepOptions>(invocation.flags);
  if (!options) return fail(options.error());
  open_files_as_sudo_user();
  const auto files = output_files(invocation, *options);
  return check_sweep_flags(invocation, *options)
      .and_then([&] { return output::prepare_outputs(files, "sweep"); })
      .and_then([&] { return sweep::conduct(*options, invocation.operands); })
      .map([&](const Experiment& experiment) { return report_sweep(experiment, *options, files); });
}

}  // namespace

CommandResult report_sweep(const Experiment& experiment, const ExperimentOptions& options,
                           const output::OutputFiles& files) {
  return result_of(sweep::study_of(experiment, options), options.json, files);
}

Subcommand sweep_command() {
  return {.name = "sweep",
          .purpose = "Measure COMMAND against clock or power limit, or find the highest clock that it holds",
          .example = "gputare sweep --clocks 900-1800:150 --html sweep.html -- ./bench_gemm",
          .operands = "-- COMMAND...",
          .takes = Subcommand::Operands::command_line,
          .shared_flags = {flag_set::driver, flag_set::gate, flag_set::lock, flag_set::run, flag_set::verdict,
                           flag_set::exports, "retries runs warmup seed confidence"},
          .own_flags = sweep_flags(),
          .execute = sweep_setting,
          .failure = failure_of_sweep,
          .exports_as = "sweep"};
}

}  // namespace gputare
