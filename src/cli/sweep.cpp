#include <fmt/format.h>

#include "base/os/signals.hpp"
#include "base/os/user.hpp"
#include "cli/commands.hpp"
#include "cli/experiment.hpp"
#include "cli/experiment_result.hpp"
#include "commands/sweep/conduct.hpp"
#include "commands/sweep/output.hpp"
#include "output/console.hpp"
#include "output/exports/outputs.hpp"

namespace gputare::cli {
namespace {

/// A config file may have these for `run`, and the sweep's values win over it. As flags they are a mistake.
Result<> check_sweep_flags(const Invocation& invocation, const SweepOptions& swept) {
  if (invocation.flag("lock-optional"))
    return fail("a sweep cannot go on without its settings", "leave out --lock-optional");
  const auto* const fixed = swept.power_limits.empty() ? "lock-clocks" : "power-limit";
  if (!invocation.flag(fixed) || (swept.power_limits.empty() && swept.clocks.empty() && !swept.searches))
    return {};
  return fail(fmt::format("--{} would hold still what is swept", fixed), "leave it out");
}

int conclude_sweep(const sweep::Study& study, const Options& options) {
  const auto write_csv = [&](exports::Sink& sink) {
    return (sink.write(sweep::study_csv(study)), Result<>{});
  };
  return conclude_experiment({.text = sweep::study_text(study, output_style()),
                              .json = sweep::study_json(study),
                              .exit_code = study.exit_code,
                              .failure = study.failure,
                              .contents = {.document = [&] { return sweep::study_document(study); },
                                           .junit = [&] { return sweep::study_junit(study); },
                                           .csv = write_csv}},
                             options);
}

}  // namespace

int sweep(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return refuse_sweep(invocation, options.error());
  open_files_as_sudo_user();
  const auto experiment = check_sweep_flags(invocation, options->sweep)
                              .and_then([&] { return prepare_experiment(*options, "sweep"); })
                              .and_then([&] { return sweep::conduct(*options, invocation.operands); });
  if (!experiment) return refuse_sweep(invocation, experiment.error());
  const auto study = sweep::study_of(*experiment, *options);
  const int code = conclude_sweep(study, *options);
  if (study.failure && study.failure->signal) end_by_signal(*study.failure->signal);
  return code;
}

int refuse_sweep(const Invocation& invocation, const Error& error) {
  return conclude_sweep(sweep::study_of_failure(error), options_for_refusal(invocation));
}

int report_sweep(const Invocation& /*invocation*/, const Experiment& experiment, const Options& options) {
  return conclude_sweep(sweep::study_of(experiment, options), options);
}

}  // namespace gputare::cli
