#include "cli/commands.hpp"
#include "job/commands.hpp"
#include "model/outcome.hpp"
#include "report/gate_progress.hpp"
#include "report/node_json.hpp"
#include "run/choice.hpp"
#include "run/console.hpp"
#include "run/waiting.hpp"

namespace gputare::cli {
namespace {

int give_up(const Error& error, Seconds waited, bool as_json) {
  tell(error);
  if (as_json) print(wait_json({.waited = waited}, error));
  return exit_code::error;
}

}  // namespace

int wait(const Invocation& invocation) {
  const Time start = BootClock::now();
  const auto options = resolve_options(invocation.flags);
  if (!options) return refuse_wait(invocation, options.error());
  if (options->slurm) return wait_for_job(*options);

  Lead lead{*options};
  const auto chosen =
      lead.open(gate_patience(*options)).and_then([&] { return choose_gpus(lead.node(), *options); });
  Claim claim{*options, onlookers_ticket()};
  if (chosen) claim.narrow_to(lead.node().hello(), chosen->instances);
  const auto admission = chosen.and_then([&](const Selection& selection) {
    return wait_at_gate(lead, claim, *options, {selection.indexes, start});
  });
  const auto gate = admission.map([](const Admission& admitted) { return admitted.gate; });
  if (!gate) {
    const int code = give_up(gate.error(), BootClock::now() - start, options->json);
    if (const auto signal = lead.interruption()) end_by_signal(*signal);
    return code;
  }

  bool printed = true;
  if (options->json)
    printed =
        print(wait_json(*gate, std::nullopt,
                        gate->ready ? lead.node().uuids(admission->indexes) : std::vector<std::string>{}));
  if (!gate->ready) {
    tell(render_gate_result(*gate, lead.node(), admission->indexes, message_style()));
    return exit_code::not_ready;
  }
  if (!options->json)
    printed = print(render_gate_result(*gate, lead.node(), admission->indexes, output_style()));
  return printed ? exit_code::ok : exit_code::error;
}

int refuse_wait(const Invocation& invocation, const Error& error) {
  return give_up(error, 0s, invocation.flag("json").has_value());
}

}  // namespace gputare::cli
