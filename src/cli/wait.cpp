#include "cli/commands.hpp"
#include "commands/slurm_job/commands.hpp"
#include "output/answers.hpp"
#include "output/gate_progress.hpp"
#include "session/client/choice.hpp"
#include "session/queue/waiting.hpp"

namespace gputare::cli {

int wait(const Invocation& invocation) {
  const Time start = BootClock::now();
  const auto options = resolve_options(invocation.flags);
  if (!options) return refuse_wait(invocation, options.error());
  if (options->slurm) return wait_for_job(*options);

  Supervisor supervisor{*options};
  const auto chosen = supervisor.open(gate_patience(*options)).and_then([&] {
    return choose_gpus(supervisor.node(), *options);
  });
  Reservation reservation{*options, onlookers_ticket()};
  if (chosen) reservation.narrow_to(supervisor.node().hello(), chosen->instances);
  const auto admission = chosen.and_then([&](const Selection& selection) {
    return wait_at_gate(supervisor, reservation, *options,
                        {.candidates = selection.indexes, .start = start, .callers_work = true});
  });
  if (admission)
    return answer_wait(
        admission->gate, supervisor.node().uuids(admission->indexes), options->json, [&](const Style& style) {
          return render_gate_result(admission->gate, supervisor.node(), admission->indexes, style);
        });
  const int code = give_up_waiting(admission.error(), BootClock::now() - start, options->json);
  if (const auto signal = supervisor.interruption()) end_by_signal(*signal);
  return code;
}

int refuse_wait(const Invocation& invocation, const Error& error) {
  return give_up_waiting(error, 0s, invocation.flag("json").has_value());
}

}  // namespace gputare::cli
