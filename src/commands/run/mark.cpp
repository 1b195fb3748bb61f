#include "commands/subcommand.hpp"
#include "record/model/outcome.hpp"
#include "session/workload/marks.hpp"

namespace gputare {
namespace {

struct MarkOptions : Options {
  bool ends_phase = false;
};

std::vector<Option> mark_flags() {
  // clang-format off
  return {
    {"end", "", "Options", "End the current phase, and start none",
     [](MarkOptions& o, Text t) { return store(o.ends_phase, parse_toggle(t)); }, Option::Kind::toggle},
  };
  // clang-format on
}

// `mark` reads no config file: nothing in one bears on a mark, and the benchmark's clock is running.
Result<Marked> mark_of(const Invocation& invocation) {
  MarkOptions options;
  for (const auto& [option, value] : invocation.flags.uses)
    if (const auto applied = option->apply(options, value); !applied) return fail(applied.error());
  if (invocation.operands.size() != (options.ends_phase ? 0U : 1U))
    return fail("the mark command takes one name, or --end",
                "write it like gputare mark decode, with quotes around a name that has blanks");
  if (options.ends_phase) return Marked{};
  const std::string& name = invocation.operands.front();
  return check_phase_name(name).map([&] { return Marked{name}; });
}

Result<CommandResult> mark_phase(const Invocation& invocation) {
  const auto sent = mark_of(invocation).and_then(send_mark);
  if (!sent) return fail(sent.error());
  CommandResult result{.as_json = invocation.wants_json(),
                       .json = fmt::format("{{\"schema\": 1, \"marked\": {}}}\n", *sent),
                       .needs_its_output = false};
  if (*sent) return result;
  // Every rank of a job runs the same script, and those on the supervisor's node speak for all.
  if (!environment_variable("GPUTARE_MARKS") || !environment_variable("SLURM_STEP_ID"))
    return fail("there is no run to mark",
                "call it from the command of gputare run, or after gputare start; in a script that also "
                "runs without gputare, write: echo NAME >>\"${GPUTARE_MARKS:-/dev/null}\"");
  result.warnings = {{"this mark is left out: marks count only on the node where gputare was started"}};
  return result;
}

}  // namespace

Subcommand mark_command() {
  return {.name = "mark",
          .purpose = "From inside a run: start the phase NAME, or end the current one",
          .example = "gputare run --phase timed -- sh -c './warm_up; gputare mark timed; ./bench'",
          .operands = "NAME|--end",
          .takes = Subcommand::Operands::words,
          .shared_flags = {flag_set::driver},
          .own_flags = mark_flags(),
          .execute = mark_phase};
}

}  // namespace gputare
