#include "session/run.hpp"

#include "commands/run/run_outputs.hpp"
#include "commands/slurm_job/commands.hpp"
#include "commands/subcommand.hpp"
#include "session/node_target.hpp"
#include "session/workload/command.hpp"

namespace gputare {
namespace {

Result<CommandResult> run_benchmark(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return fail(options.error());
  const auto files = output_files(invocation, *options);
  if (const auto ready = prepare_run_outputs(files); !ready) return fail(ready.error());
  const auto make_command = [&](Supervisor& supervisor, const RunStarted& /*header*/,
                                const Path& /*record*/) {
    return std::make_unique<Command>(supervisor, invocation.operands, options->time_limit);
  };
  TimelineFold fold{output::detail_for(files)};
  const RunPlan plan{invocation.operands, make_node_target, make_command,
                     [&](const Event& event) { fold.observe(event); }};
  RunResult result = options->slurm ? supervise_job(*options, plan) : supervise(*options, plan);
  Timeline timeline = std::move(fold).finish(result.summary.record);
  const output::JudgedRun run{std::move(result.summary), std::move(timeline)};

  CommandResult ending = result_of(run, options->json);
  ending.written = write_run_outputs(files, run);
  ending.signal = result.signal;
  return ending;
}

}  // namespace

Subcommand run_command() {
  return {.name = "run",
          .purpose = "Wait for the GPUs, lock their clocks, run COMMAND, restore, and judge the run",
          .example = "gputare run --gpus 0 --lock-clocks 1410 -- ./bench_gemm --size 8192",
          .operands = "-- COMMAND...",
          .takes = Subcommand::Operands::command_line,
          .shared_flags = {flag_set::driver, flag_set::gate, flag_set::lock, flag_set::run, flag_set::verdict,
                           flag_set::exports, flag_set::slurm_job, "retries trace"},
          .execute = run_benchmark,
          .failure = failure_of_run,
          .exports_as = "run"};
}

}  // namespace gputare
