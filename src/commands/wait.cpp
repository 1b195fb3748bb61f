#include "commands/slurm_job/commands.hpp"
#include "commands/subcommand.hpp"
#include "output/gate.hpp"
#include "output/result.hpp"
#include "session/client/choice.hpp"
#include "session/queue/waiting.hpp"

namespace gputare {
namespace {

Result<CommandResult> wait_for_gpus(const Invocation& invocation) {
  const Time start = BootClock::now();
  const auto options = resolve_options(invocation.flags);
  if (!options) return fail(options.error());
  if (options->slurm) return wait_for_job(*options);

  Supervisor supervisor{*options};
  const auto chosen = supervisor.open(gate_patience(*options)).and_then([&] {
    return choose_gpus_of_benchmark(supervisor, *options);
  });
  Reservation reservation{*options, onlookers_ticket()};
  if (chosen) reservation.narrow_to(supervisor.node().hello(), chosen->instances);
  const auto admission = chosen.and_then([&](const Selection& selection) {
    return wait_at_gate(supervisor, reservation, *options,
                        {.candidates = selection.indexes, .start = start, .callers_work = true});
  });
  if (admission)
    return result_of_wait(
        admission->gate, supervisor.node().uuids(admission->indexes), options->json, [&](const Style& style) {
          return render_gate_result(admission->gate, supervisor.node(), admission->indexes, style);
        });
  CommandResult result = failure_of_wait(admission.error(), BootClock::now() - start, options->json);
  result.signal = supervisor.interruption();
  return result;
}

CommandResult failure_before_waiting(const Invocation& invocation, const Error& error) {
  return failure_of_wait(error, 0s, invocation.wants_json());
}

}  // namespace

Subcommand wait_command() {
  return {.name = "wait",
          .purpose = "Wait until the GPUs are empty and idle",
          .example = "gputare wait --timeout 10m && ./bench_gemm",
          .shared_flags = {flag_set::driver, flag_set::gate, flag_set::slurm_job},
          .timeout_flag = "wait-timeout",
          .execute = wait_for_gpus,
          .failure = failure_before_waiting};
}

}  // namespace gputare
