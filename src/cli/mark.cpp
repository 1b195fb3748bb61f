#include "cli/commands.hpp"
#include "output/console.hpp"
#include "record/model/outcome.hpp"
#include "session/workload/marks.hpp"

namespace gputare::cli {
namespace {

// It reads no config file: nothing in one bears on a mark, and the benchmark's clock is running.
Result<Marked> mark_of(const Invocation& invocation) {
  Options options;
  for (const auto& [option, value] : invocation.flags.uses)
    if (const auto applied = option->apply(options, value); !applied) return fail(applied.error());
  if (invocation.operands.size() != (options.metrics.ends_phase ? 0U : 1U))
    return fail("the mark command takes one name, or --end",
                "write it like gputare mark decode, with quotes around a name that has blanks");
  if (options.metrics.ends_phase) return Marked{};
  const std::string& name = invocation.operands.front();
  return check_phase_name(name).map([&] { return Marked{name}; });
}

}  // namespace

int mark(const Invocation& invocation) {
  const auto sent = mark_of(invocation).and_then(send_mark);
  if (!sent) return refuse(invocation, sent.error());
  if (!*sent) {
    // Every rank of a job runs the same script, and those on the supervisor's node speak for all.
    if (!environment_variable("GPUTARE_MARKS") || !environment_variable("SLURM_STEP_ID"))
      return refuse(invocation,
                    {"there is no run to mark",
                     "call it from the command of gputare run, or after gputare start; in a script that also "
                     "runs without gputare, write: echo NAME >>\"${GPUTARE_MARKS:-/dev/null}\""});
    warn({"this mark is left out: marks count only on the node where gputare was started"});
  }
  if (invocation.flag("json"))
    print(*sent ? "{\"schema\": 1, \"marked\": true}\n" : "{\"schema\": 1, \"marked\": false}\n");
  return exit_code::ok;
}

}  // namespace gputare::cli
