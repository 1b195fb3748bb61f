#include <fmt/format.h>

#include <thread>

#include "base/quantity_text.hpp"
#include "commands/slurm_job/commands.hpp"
#include "commands/subcommand.hpp"
#include "output/gate.hpp"
#include "output/result.hpp"
#include "session/client/choice.hpp"
#include "session/queue/waiting.hpp"
#include "session/workload/verdict_desk.hpp"

namespace gputare {
namespace {

constexpr Seconds time_between_questions = 100ms;

struct WaitOptions : Options {
  bool in_run = false;
};

std::vector<Option> wait_flags() {
  // clang-format off
  return {
    {"in-run", "", "Options", "From inside a run: wait until its GPUs would pass its own gate again. Only --wait-timeout and --json apply",
     [](WaitOptions& o, Text t) { return store(o.in_run, parse_toggle(t)); }, Option::Kind::toggle},
  };
  // clang-format on
}

Result<GateEnded> wait_for_own_run(Time start, Seconds limit) {
  while (true) {
    auto desk = call_verdict_desk();
    if (!desk)
      return fail("there is no run to wait in",
                  "call it from the command of gputare run, or after gputare start");
    auto gate = ask_for_gate(std::move(*desk));
    if (gate) gate->waited = BootClock::now() - start;
    if (!gate || gate->ready || gate->waited >= limit) return gate;
    std::this_thread::sleep_for(time_between_questions);
  }
}

Result<CommandResult> wait_in_run(const Invocation& invocation, const Options& options, Time start) {
  for (const auto& [option, value] : invocation.flags.uses)
    if (option->name != "in-run" && option->name != "wait-timeout" && option->name != "json")
      return fail(fmt::format("--in-run waits by the run's own flags, so it takes no --{}", option->name),
                  "give that flag to the run");
  return wait_for_own_run(start, options.policy.gate.timeout).map([&](const GateEnded& gate) {
    return result_of_wait(gate, {}, options.json, [&](const Style& /*style*/) {
      std::string text =
          fmt::format("{} after {}\n", gate.ready ? "ready" : "gputare: not ready", to_text(gate.waited));
      for (const Blocker& blocker : gate.blockers) text += fmt::format("  {}\n", blocker.message);
      return text;
    });
  });
}

Result<CommandResult> wait_for_gpus(const Invocation& invocation) {
  const Time start = BootClock::now();
  const auto options = resolve_options<WaitOptions>(invocation.flags);
  if (!options) return fail(options.error());
  if (options->in_run) return wait_in_run(invocation, *options, start);
  if (options->slurm) return wait_for_job(*options);

  Supervisor supervisor{*options};
  const auto chosen = supervisor.open(gate_patience(*options)).and_then([&] {
    return choose_gpus_of_benchmark(supervisor, *options);
  });
  Reservation reservation{*options, onlookers_ticket()};
  if (chosen) reservation.join_nodes_queue(supervisor.node().hello());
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
          .own_flags = wait_flags(),
          .timeout_flag = "wait-timeout",
          .execute = wait_for_gpus,
          .failure = failure_before_waiting};
}

}  // namespace gputare
