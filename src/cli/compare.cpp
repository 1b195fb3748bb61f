#include <fmt/format.h>

#include "base/os/signals.hpp"
#include "base/os/user.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/experiment.hpp"
#include "cli/experiment_result.hpp"
#include "commands/compare/analysis.hpp"
#include "commands/compare/output.hpp"
#include "commands/compare/rounds.hpp"
#include "commands/compare/stored_sides.hpp"
#include "commands/experiment/index.hpp"
#include "output/console.hpp"
#include "session/workload/metric_watch.hpp"

namespace gputare::cli {
namespace {

constexpr std::size_t most_compared_commands = 100;

exports::Output hyperfine_output(const Options& options) {
  return {"--export-json", options.compare.hyperfine_json};
}

/// Stored runs have their metrics already, so a --metric may be a bare name. Those are taken out of `flags`.
std::vector<MetricSpec> take_metric_names(Flags& flags) {
  std::vector<MetricSpec> names;
  std::erase_if(flags.uses, [&](const Flags::Use& use) {
    const std::string text = lower_case(use.value);
    if (use.option->name != "metric" || trim(text).empty() || text.find("regex:") != std::string::npos ||
        text.find("json:") != std::string::npos)
      return false;
    names.push_back({.name = std::string{trim(use.value)}});
    return true;
  });
  return names;
}

Result<> check_stored_sides(const Invocation& invocation, const CompareOptions& chosen) {
  constexpr const char* usage = "write gputare compare --records OLD.jsonl... --against NEW.jsonl...";
  if (chosen.records.empty() || chosen.against.empty())
    return fail("--records and --against go together", usage);
  if (!invocation.operands.empty()) return fail("commands cannot be compared with stored runs", usage);
  for (const char* flag : {"runs", "warmup", "seed", "retries", "record", "lock-clocks", "gpus"})
    if (invocation.flag(flag))
      return fail(fmt::format("--{} is for commands that are run now, and --records are stored", flag),
                  "leave it out");
  return {};
}

Result<> check_compared_commands(const Invocation& invocation, const Options& options) {
  const auto& lines = invocation.operands;
  const auto example = fmt::format("quote each as one word, as in: {}", invocation.subcommand->example);
  if (lines.size() < 2) return fail("compare takes two commands at least", example);
  if (lines.size() > most_compared_commands)
    return fail(fmt::format("compare takes {} commands at most", most_compared_commands), example);
  for (const std::string& line : lines)
    if (trim(line).empty() || line.starts_with('-'))
      return fail(fmt::format("'{}' is not a command", masked_line(line)), example);
  if (invocation.flag("whole-run")) return fail("--whole-run is for stored runs", "leave it out");
  if (options.compare.runs == 1) return fail("one run of each gives no interval", "give --runs 2 or more");
  const int rounds =
      options.compare.runs.value_or(comparing::default_runs) + options.compare.warmup.value_or(0);
  if (lines.size() * static_cast<std::size_t>(rounds) > most_runs_of_an_experiment)
    return fail(fmt::format("that is over {} runs in all", most_runs_of_an_experiment), "give fewer --runs");
  return check_metric_options(options);
}

int conclude_comparison(const comparing::Comparison& comparison, const Options& options) {
  const auto write_times = [&](exports::Sink& sink) {
    return (sink.write(hyperfine_json(comparison)), Result<>{});
  };
  return conclude_experiment({.text = options.json ? "" : render_comparison(comparison, output_style()),
                              .json = options.json || options.summary ? comparison_json(comparison) : "",
                              .exit_code = comparison.exit_code,
                              .failure = comparison.failure,
                              .contents = export_contents(comparison),
                              .own_output = hyperfine_output(options),
                              .write_own_output = write_times},
                             options);
}

}  // namespace

int compare(const Invocation& invocation) {
  Flags flags = invocation.flags;
  const auto names = invocation.flag("records") || invocation.flag("against") ? take_metric_names(flags)
                                                                              : std::vector<MetricSpec>{};
  auto options = resolve_options(flags);
  if (!options) return refuse_compare(invocation, options.error());
  options->metrics.specs.insert(options->metrics.specs.end(), names.begin(), names.end());
  open_files_as_sudo_user();
  const bool is_stored = !options->compare.records.empty() || !options->compare.against.empty();
  const auto usable = (is_stored ? check_stored_sides(invocation, options->compare)
                                 : check_compared_commands(invocation, *options))
                          .and_then([&] {
                            return prepare_experiment(*options, comparing::kind, hyperfine_output(*options));
                          });
  if (!usable) return refuse_compare(invocation, usable.error());
  const auto comparison = is_stored ? comparing::compare_records(*options, flags)
                                    : comparing::compare_commands(invocation.operands, *options);
  const int code = conclude_comparison(comparison, *options);
  if (comparison.failure && comparison.failure->signal) end_by_signal(*comparison.failure->signal);
  return code;
}

int refuse_compare(const Invocation& invocation, const Error& error) {
  Options options = options_for_refusal(invocation);
  options.compare.hyperfine_json.reset();
  return conclude_comparison(comparing::comparison_of_failure(error), options);
}

int report_comparison(const Invocation& /*invocation*/, const Experiment& experiment,
                      const Options& options) {
  return conclude_comparison(comparing::compare_rounds(experiment, options), options);
}

}  // namespace gputare::cli
