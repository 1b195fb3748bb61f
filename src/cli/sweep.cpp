#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/conclusion.hpp"
#include "cli/experiment.hpp"
#include "experiment/sweep/conduct.hpp"
#include "experiment/sweep/output.hpp"
#include "exports/outputs.hpp"
#include "os/signals.hpp"
#include "os/user.hpp"
#include "run/console.hpp"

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

int conclude_sweep(const sweep::Study& study, const Options& options, const std::optional<Path>& summary) {
  const auto json = sweep::study_json(study);
  // The files first: a terminal may be gone, and a pipe may never be read.
  const int code = write_summary(summary, json, study.exit_code);
  const auto errors = exports::write_exports(
      options,
      {.document = [&] { return sweep::study_document(study); },
       .junit = [&] { return sweep::study_junit(study); },
       .csv = [&](exports::Sink& sink) { return (sink.write(sweep::study_csv(study)), Result<>{}); }});
  const bool printed = print(options.json ? json : sweep::study_text(study, output_style()));
  for (const Error& error : errors) tell(error);
  if (study.failure) tell(study.failure->error);
  return code == exit_code::ok && (!printed || !errors.empty()) ? exit_code::error : code;
}

}  // namespace

int sweep(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return refuse_sweep(invocation, options.error());
  open_files_as_sudo_user();
  const auto writable = exports::prepare_outputs(*options, "sweep").and_then([&] {
    return options->summary ? clear_summary(*options->summary) : Result<>{};
  });
  if (!writable) return refuse_sweep(invocation, writable.error());
  const auto experiment = check_sweep_flags(invocation, options->sweep).and_then([&] {
    return sweep::conduct(*options, invocation.operands);
  });
  const auto study =
      experiment ? sweep::study_of(*experiment, *options) : sweep::study_of_failure(experiment.error());
  const int code = conclude_sweep(study, *options, options->summary);
  if (study.failure && study.failure->signal) end_by_signal(*study.failure->signal);
  return code;
}

int refuse_sweep(const Invocation& invocation, const Error& error) {
  Options options = salvage_options(invocation.flags);
  open_files_as_sudo_user();
  // The mistake may be that one of these was meant as the command, so only what may be ours is replaced.
  if (options.summary && !may_be_a_summary(*options.summary)) options.summary.reset();
  if (invocation.operands.empty() || !exports::check_outputs(options)) {
    options.exports = {};
    options.junit.reset();
  }
  return conclude_sweep(sweep::study_of_failure(error), options, options.summary);
}

int report_sweep(const Invocation& /*invocation*/, const Experiment& experiment, const Options& options) {
  return conclude_sweep(sweep::study_of(experiment, options), options, std::nullopt);
}

}  // namespace gputare::cli
