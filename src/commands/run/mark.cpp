#include <fmt/format.h>

#include "commands/subcommand.hpp"
#include "judge/metrics/spec.hpp"
#include "record/model/outcome.hpp"
#include "session/workload/marks.hpp"
#include "session/workload/verdict_desk.hpp"

namespace gputare {
namespace {

struct MarkOptions : Options {
  bool ends_phase = false;
  bool judges = false;
  std::optional<Seconds> unix_time;
};

Result<> apply_time(MarkOptions& options, Text text) {
  const auto seconds = parse_real(text);
  if (!seconds) return fail("it is not a Unix time in seconds", "write it like --at \"$(date +%s.%N)\"");
  options.unix_time = Seconds{*seconds};
  return {};
}

std::vector<Option> mark_flags() {
  // clang-format off
  return {
    {"end", "", "Options", "End the current phase, and start none",
     [](MarkOptions& o, Text t) { return store(o.ends_phase, parse_toggle(t)); }, Option::Kind::toggle},
    {"judge", "", "Options", "With --end: print the verdict of the phase that has just ended, and exit by it",
     [](MarkOptions& o, Text t) { return store(o.judges, parse_toggle(t)); }, Option::Kind::toggle},
    {"at", "UNIX_TIME", "Options", "When the mark takes effect, no earlier than the previous mark (default: now)", apply_time},
  };
  // clang-format on
}

// `mark` reads no config file: nothing in one bears on a mark, and the benchmark's clock is running.
Result<MarkOptions> options_of(const Invocation& invocation) {
  MarkOptions options;
  for (const auto& [option, value] : invocation.flags.uses)
    if (const auto applied = option->apply(options, value); !applied)
      return failed_to(fmt::format("use --{} {}", option->name, value), applied.error());
  if (invocation.operands.size() != (options.ends_phase ? 0U : 1U))
    return fail("the mark command takes one name, or --end",
                "write it like gputare mark decode, with quotes around a name that has blanks");
  if (options.judges && !options.ends_phase)
    return fail("--judge needs --end, since only a phase that has ended can be judged",
                "write it like gputare mark --end --judge");
  if (options.ends_phase) return options;
  return check_phase_name(invocation.operands.front()).map([&] { return options; });
}

Result<CommandResult> mark_phase(const Invocation& invocation) {
  const auto options = options_of(invocation);
  if (!options) return fail(options.error());
  auto desk = options->judges ? std::optional{call_verdict_desk()} : std::nullopt;
  const auto sent =
      send_mark({options->ends_phase ? Marked{} : Marked{invocation.operands.front()}, options->unix_time});
  if (!sent) return fail(sent.error());
  if (*sent && desk) {
    return std::move(*desk).and_then(ask_for_verdict).map([&](const PhaseAnswer& answer) {
      return CommandResult{answer.exit_code, invocation.wants_json(), answer.text, answer.json};
    });
  }
  CommandResult result{.as_json = invocation.wants_json(),
                       .json = fmt::format("{{\"schema\": 1, \"marked\": {}}}\n", *sent),
                       .needs_its_output = false};
  if (*sent) return result;
  // Every rank of a job runs the same script, and those on the supervisor's node speak for all.
  if (!environment_variable("GPUTARE_MARKS") || !environment_variable("SLURM_STEP_ID"))
    return fail("there is no run to mark",
                "call it from the command of gputare run, or after gputare start; in a script that also "
                "runs without gputare, write: echo NAME >>\"${GPUTARE_MARKS:-/dev/null}\"");
  if (options->judges)
    return fail("only the node where gputare was started can judge a phase", "call it outside srun");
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
