#include <fmt/format.h>

#include "base/text.hpp"
#include "commands/subcommand.hpp"
#include "judge/metrics/spec.hpp"
#include "record/model/outcome.hpp"
#include "session/workload/marks.hpp"
#include "session/workload/verdict_desk.hpp"

namespace gputare {
namespace {

struct MarkOptions : Options {
  bool ends_phase = false;
  bool is_again = false;
  bool opens = false;
  bool closes = false;
  bool judges = false;
  std::optional<Seconds> unix_time;
  /// The times of --between, on the boot clock.
  std::optional<Span> stretch;
  ReportedValue value;
};

Result<> apply_time(MarkOptions& options, Text text) {
  const auto seconds = parse_real(text);
  if (!seconds) return fail("it is not a Unix time in seconds", "write it like --at \"$(date +%s.%N)\"");
  options.unix_time = Seconds{*seconds};
  return {};
}

Result<> apply_stretch(MarkOptions& options, Text text) {
  const auto times = split(text, ',');
  const auto from = parse_real(times.front());
  const auto to = parse_real(times.back());
  if (times.size() != 2 || !from || !to || *to < *from)
    return fail("it is not two Unix times in seconds, the earlier one first",
                "write it like --between 1798773198.125,1798773199.5");
  const Seconds to_boot = moment_of(BootClock::now()) - unix_now();
  options.stretch = Span{Seconds{*from} + to_boot, Seconds{*to} + to_boot};
  return {};
}

Result<> apply_number(MarkOptions& options, Text text) {
  return parse_real(text).map([&](double number) { options.value.number = fmt::to_string(number); });
}

Result<> apply_unit(MarkOptions& options, Text text) {
  if (text.size() > longest_unit || text.find_first_of(" \t\r\n") != Text::npos)
    return fail(fmt::format("a unit is one word of up to {} bytes", longest_unit), "write it like tok/s");
  options.value.unit = text;
  return {};
}

std::vector<Option> mark_flags() {
  // clang-format off
  return {
    {"end", "", "Options", "End the current phase, and start none",
     [](MarkOptions& o, Text t) { return store(o.ends_phase, parse_toggle(t)); }, Option::Kind::toggle},
    {"open", "", "Options", "Start the phase beside any others, until --close NAME",
     [](MarkOptions& o, Text t) { return store(o.opens, parse_toggle(t)); }, Option::Kind::toggle},
    {"close", "", "Options", "End the phase that --open NAME has started, and no other",
     [](MarkOptions& o, Text t) { return store(o.closes, parse_toggle(t)); }, Option::Kind::toggle},
    {"again", "", "Options", "Start a new attempt at the phase, whose earlier time no longer counts",
     [](MarkOptions& o, Text t) { return store(o.is_again, parse_toggle(t)); }, Option::Kind::toggle},
    {"at", "UNIX_TIME", "Options", "When the mark takes effect, no earlier than the previous mark (default: now)", apply_time},
    {"judge", "", "Asking for a verdict", "With --end: print the verdict of the phase that has just ended, and exit by it",
     [](MarkOptions& o, Text t) { return store(o.judges, parse_toggle(t)); }, Option::Kind::toggle},
    {"between", "FROM,TO", "Asking for a verdict", "With --judge: judge the time between these Unix times, and mark nothing", apply_stretch},
    {"value", "NUMBER", "Reporting a metric", "Mark nothing, and give the run the metric NAME with this value", apply_number},
    {"unit", "WORD", "Reporting a metric", "Its unit, such as ms or tok/s", apply_unit},
    {"better", "lower|higher", "Reporting a metric", "Its direction (default: by its unit or name, else lower)",
     [](MarkOptions& o, Text t) { return store(o.value.better, parse_choice<Better>(t, "a direction")); }},
  };
  // clang-format on
}

Result<> check_mark_flags(const MarkOptions& options, std::span<const std::string> names) {
  const bool has_value = !options.value.number.empty();
  const bool starts = options.is_again || options.opens;
  const bool is_of_a_mark = starts || options.ends_phase || options.closes || options.unix_time;
  if (options.closes && (starts || options.ends_phase))
    return fail("--close goes with none of --open, --again and --end",
                "write it like gputare mark --close gemm");
  if (options.stretch && (!options.judges || is_of_a_mark || has_value || !names.empty()))
    return fail("--between goes with --judge, and with no name or other flag",
                "write it like gputare mark --judge --between 1798773198.125,1798773199.5");
  if (options.stretch) return {};
  if (has_value ? is_of_a_mark : !options.value.unit.empty() || options.value.better)
    return fail("--unit and --better go with --value, and that goes with no flag of a mark",
                "write it like gputare mark --value 1.25 --unit ms gemm");
  if (names.size() != (options.ends_phase ? 0U : 1U) || (options.ends_phase && starts))
    return fail("the mark command takes one name, or --end",
                "write it like gputare mark decode, with quotes around a name that has blanks");
  if (options.judges && !options.ends_phase)
    return fail("--judge needs --end, since only a phase that has ended can be judged",
                "write it like gputare mark --end --judge");
  return options.ends_phase ? Result<>{} : check_phase_name(names.front());
}

// `mark` reads no config file: nothing in one bears on a mark, and the benchmark's clock is running.
Result<MarkOptions> options_of(const Invocation& invocation) {
  MarkOptions options;
  for (const auto& [option, value] : invocation.flags.uses)
    if (const auto applied = option->apply(options, value); !applied)
      return failed_to(fmt::format("use --{} {}", option->name, value), applied.error());
  return check_mark_flags(options, invocation.operands).map([&] { return options; });
}

MarkLine line_of(const MarkOptions& options, std::span<const std::string> names) {
  if (options.ends_phase) return TimedMark{{}, options.unix_time};
  if (options.value.number.empty()) {
    Marked mark{names.front(), options.is_again};
    if (options.opens || options.closes) mark.edge = options.opens ? PhaseEdge::open : PhaseEdge::close;
    return TimedMark{std::move(mark), options.unix_time};
  }
  ReportedValue value = options.value;
  value.name = names.front();
  return value;
}

Result<CommandResult> judge_phase(std::optional<Link> desk, std::optional<Span> stretch, bool as_json) {
  if (!desk)
    return fail(
        stretch ? "no run can be asked for a verdict from here"
                : "the phase has ended, but its verdict cannot be asked for from here",
        "--judge needs the host and the namespaces in which gputare was started; else see the phase in "
        "the run's summary");
  return ask_for_verdict(std::move(*desk), stretch).map([&](const PhaseAnswer& answer) {
    return CommandResult{answer.exit_code, as_json, answer.text, answer.json};
  });
}

Result<CommandResult> mark_phase(const Invocation& invocation) {
  const auto options = options_of(invocation);
  if (!options) return fail(options.error());
  auto desk = options->judges ? call_verdict_desk() : std::nullopt;
  if (options->stretch) return judge_phase(std::move(desk), options->stretch, invocation.wants_json());
  const auto sent = send_mark(line_of(*options, invocation.operands));
  if (!sent) return fail(sent.error());
  if (*sent && options->judges) return judge_phase(std::move(desk), std::nullopt, invocation.wants_json());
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
