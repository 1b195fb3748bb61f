#include "base/os/user.hpp"
#include "commands/history/output.hpp"
#include "commands/subcommand.hpp"
#include "output/console.hpp"

namespace gputare {
namespace {

Result<> check_history_usage(const Invocation& invocation, const Flags& flags) {
  if (invocation.operands.empty())
    return fail("history takes the files or folders of the runs",
                "write it like: gputare history gputare-runs");
  if (flags.value_of("metric"))
    return fail("stored runs have their metrics already, so --metric only picks one by its name",
                "write it like --metric gemm, and tell gputare run where to read it");
  return {};
}

std::vector<FlagDoc> history_flag_docs() {
  // clang-format off
  return {
    {{"--threshold"}, "PERCENT", "Options", "The smallest change that matters (default: 2%)"},
    {{"--confidence"}, "PERCENT", "Options", "Of the intervals, and of the newest run's check for all metrics at once (default: 95%)"},
    {{"--metric"}, "NAME", "Options",
     "Take only this metric or the cases under NAME/, and list all their changes. duration_seconds and energy_joules are gputare's own; repeatable"},
  };
  // clang-format on
}

CommandResult failure_of_history(const Invocation& invocation, const Error& error) {
  CommandResult result = failure(error, invocation.wants_json());
  result.json = history::failure_json(error);
  export_error(result, invocation, "history", error);
  return result;
}

Result<CommandResult> show_history(const Invocation& invocation) {
  Flags flags = invocation.flags;
  auto picked = take_metric_names(flags);
  auto options = resolve_options<CompareOptions>(flags);
  if (!options) return fail(options.error());
  options->compared = std::move(picked);
  open_files_as_sudo_user();
  const auto files = output_files(invocation, *options);
  const auto usable = check_history_usage(invocation, flags).and_then([&] {
    return output::prepare_outputs(files, "history");
  });
  if (!usable) return fail(usable.error());

  const history::Store store = history::read_store(invocation.operands, flags, options->compared);
  if (store.runs.empty() && store.troubles.size() == 1) return fail(store.troubles.front());
  const auto found = store.runs.empty()
                         ? fail("there is no run to look at", "make some with gputare run --summary FILE")
                         : history::analyse(store.runs, *options);
  CommandResult result;
  if (found) {
    result = {.exit_code = found->exit_code,
              .as_json = options->json,
              .text = options->json ? "" : render_history(*found, output_style(), !options->compared.empty()),
              .json = options->json ? history_json(*found, store.troubles) : "",
              .written = output::write_outputs(files, export_contents(*found, store.troubles))};
  } else {
    result = failure_of_history(invocation, found.error());
  }
  result.warnings = store.troubles;
  return result;
}

}  // namespace

Subcommand history_command() {
  return {.name = "history",
          .purpose = "Find the commits at which stored runs changed, and hold the newest against its past",
          .example = "gputare history --html history.html nightly/",
          .operands = "PATH...",
          .takes = Subcommand::Operands::words,
          .shared_flags =
              {"threshold confidence metric higher-is-better lower-is-better fail-on html markdown junit"},
          .reworded_flags = history_flag_docs(),
          .execute = show_history,
          .failure = failure_of_history};
}

}  // namespace gputare
