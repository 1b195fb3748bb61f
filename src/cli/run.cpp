#include "session/run.hpp"

#include "base/os/signals.hpp"
#include "base/os/user.hpp"
#include "cli/commands.hpp"
#include "cli/run_outputs.hpp"
#include "commands/slurm_job/commands.hpp"
#include "output/console.hpp"
#include "output/run_summary.hpp"
#include "session/node_target.hpp"
#include "session/workload/command.hpp"

namespace gputare::cli {

int run(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return refuse_run(invocation, options.error());
  open_files_as_sudo_user();
  if (const auto code = refuse_outputs(*options)) return *code;
  if (const auto ready = exports::prepare_outputs(*options, "run"); !ready)
    return refuse_run(invocation, ready.error());
  const auto make_command = [&](Supervisor& supervisor, const RunStarted& /*header*/,
                                const Path& /*record*/) {
    return std::make_unique<Command>(supervisor, invocation.operands, options->time_limit);
  };
  TimelineFold fold{exports::detail_for(*options)};
  const RunPlan plan{invocation.operands, make_node_target, make_command,
                     [&](const Event& event) { fold.observe(event); }};
  RunResult result = options->slurm ? supervise_job(*options, plan) : supervise(*options, plan);
  Timeline timeline = std::move(fold).finish(result.summary.record);
  const exports::JudgedRun run{std::move(result.summary), std::move(timeline)};

  // The files first: a terminal may be gone, and a pipe may never be read.
  const auto written = write_run_outputs(*options, run);
  print_message(options->json ? summary_json(run.summary)
                              : render_summary(run.summary, message_style(), run.timeline));
  const int code = tell_written(written, options->json, run.summary.exit_code);
  if (result.signal) end_by_signal(*result.signal);
  return code;
}

int refuse_run(const Invocation& invocation, const Error& error) {
  Options options = salvage_options(invocation.flags);
  if (const auto named = invocation.flag("summary")) options.summary = *named;
  options.exports = {};
  open_files_as_sudo_user();
  drop_unusable_outputs(options);
  if (!invocation.operands.empty() || invocation.subcommand->set == command::start)
    export_refusal(invocation, "run", error);
  return conclude(summary_of_failure(error), options.summary, invocation.flag("json").has_value());
}

}  // namespace gputare::cli
