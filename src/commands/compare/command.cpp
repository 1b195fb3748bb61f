#include "commands/compare/command.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/os/user.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"
#include "commands/compare/analysis.hpp"
#include "commands/compare/output.hpp"
#include "commands/experiment/folder.hpp"
#include "commands/subcommand.hpp"
#include "output/console.hpp"
#include "session/workload/metric_watch.hpp"

namespace gputare {
namespace {

Result<> append_path(std::vector<Path>& paths, Text text) {
  return parse_text(text).map([&](const std::string& path) { paths.emplace_back(path); });
}

Result<> append_rename(CompareOptions& options, Text text) {
  const Text pair = trim(text);
  if (const auto at = pair.find('=', 1); at == Text::npos || at + 1 == pair.size())
    return fail(fmt::format("'{}' does not give two names", text), "write it like BM_matmul=BM_gemm");
  options.renames.emplace_back(pair);
  return {};
}

std::vector<Option> comparison_flags() {
  // clang-format off
  return {
    {"threshold", "PERCENT", experiment_group, "The smallest difference that matters (default: 2%)",
     [](CompareOptions& o, Text t) { return store(o.threshold, parse_share(t)); }},
    {"rename", "OLD=NEW", experiment_group, "Compare the first command's case OLD, or all cases under OLD/, with a later one's NEW; repeatable",
     append_rename, Option::Kind::repeated},
    {"records", "RECORD...", experiment_group, "In place of commands: the stored runs that are the baseline, or their folder",
     [](CompareOptions& o, Text t) { return append_path(o.records, t); }, Option::Kind::repeated},
    {"against", "RECORD...", experiment_group, "The stored runs to hold against those",
     [](CompareOptions& o, Text t) { return append_path(o.against, t); }, Option::Kind::repeated},
    {"export-json", "FILE", experiment_group, "Write a comparison's times here, as hyperfine does",
     [](CompareOptions& o, Text t) { return store(o.hyperfine_json, parse_text(t)); }, Option::Kind::path},
  };
  // clang-format on
}

constexpr std::size_t most_compared_commands = 100;

/// Stored runs have their metrics already, so there a whole --metric only picks by its name.
void pick_by_specs(CompareOptions& options) {
  for (const MetricSpec& spec : options.metrics.specs) options.compared.push_back(spec.name);
}

/// Refuses a bare name that no run could have, since it is more likely half of a --metric.
Result<> check_picked_names(const CompareOptions& options) {
  const auto& specs = options.metrics.specs;
  if (options.metrics.suite || std::ranges::any_of(specs, &MetricSpec::is_whole_file)) return {};
  for (const std::string& name : options.compared)
    if (!name.empty() && std::ranges::count(specs, name, &MetricSpec::name) == 0)
      if (auto known = check_own_figure(name, options); !known) return known;
  return {};
}

Result<> check_stored_sides(const Invocation& invocation, const CompareOptions& chosen) {
  constexpr const char* usage = "write gputare compare --records OLD.jsonl... --against NEW.jsonl...";
  if (chosen.records.empty() || chosen.against.empty())
    return fail("--records and --against go together", usage);
  if (!invocation.operands.empty()) return fail("commands cannot be compared with stored runs", usage);
  for (const char* flag : {"runs", "warmup", "seed", "retries", "record", "lock-clocks", "gpus", "suite"})
    if (invocation.flag(flag))
      return fail(fmt::format("--{} is for commands that are run now, and --records are stored", flag),
                  "leave it out");
  return {};
}

Result<> check_compared_commands(const Invocation& invocation, const CompareOptions& options) {
  const auto& lines = invocation.operands;
  const auto example = fmt::format("quote each as one word, as in: {}", invocation.subcommand->example);
  if (lines.size() < 2) return fail("compare takes two commands at least", example);
  if (lines.size() > most_compared_commands)
    return fail(fmt::format("compare takes {} commands at most", most_compared_commands), example);
  for (const std::string& line : lines)
    if (trim(line).empty() || line.starts_with('-'))
      return fail(fmt::format("'{}' is not a command", masked_line(line)), example);
  if (invocation.flag("whole-run")) return fail("--whole-run is for stored runs", "leave it out");
  if (options.runs == 1) return fail("one run of each gives no interval", "give --runs 2 or more");
  const int rounds = options.runs.value_or(comparing::default_runs) + options.warmup.value_or(0);
  if (lines.size() * static_cast<std::size_t>(rounds) > most_runs_of_an_experiment)
    return fail(fmt::format("that is over {} runs in all", most_runs_of_an_experiment), "give fewer --runs");
  return check_picked_names(options).and_then([&] { return check_metric_options(options); });
}

CommandResult result_of(const comparing::Comparison& comparison, const CompareOptions& options,
                        const output::OutputFiles& files) {
  CommandResult result{
      .exit_code = comparison.exit_code,
      .as_json = options.json,
      .text = options.json && !options.termination_log ? "" : render_comparison(comparison, output_style()),
      .json = options.json || files.summary ? comparison_json(comparison) : ""};
  output::Contents contents = export_contents(comparison);
  contents.summary = output::text_of([&] { return result.json; });
  result.written = output::write_outputs(files, contents);
  output::write_output({"--export-json", options.hyperfine_json},
                       output::text_of([&] { return hyperfine_json(comparison); }), result.written);
  add_halt(result, comparison.failure);
  return result;
}

CommandResult failure_of_comparison(const Invocation& invocation, const Error& error) {
  CompareOptions options;
  options.json = invocation.wants_json();
  return result_of(comparing::comparison_of_failure(error), options, files_after_an_error(invocation));
}

Result<CommandResult> compare_sides(const Invocation& invocation) {
  Flags flags = invocation.flags;
  auto picked = take_metric_names(flags);
  auto options = resolve_options<CompareOptions>(flags);
  if (!options) return fail(options.error());
  const bool is_stored = !options->records.empty() || !options->against.empty();
  options->compared = std::move(picked);
  if (is_stored) pick_by_specs(*options);
  // A metric that is read for this very comparison is compared, whatever else is picked.
  if (!is_stored && !options->compared.empty() && !options->metrics.specs.empty())
    options->compared.insert(options->compared.begin(), "");
  open_files_as_sudo_user();
  auto files = output_files(invocation, *options);
  files.others = {{"--export-json", options->hyperfine_json}};
  const auto usable =
      (is_stored ? check_stored_sides(invocation, *options) : check_compared_commands(invocation, *options))
          .and_then([&] { return output::prepare_outputs(files, comparing::kind); });
  if (!usable) return fail(usable.error());
  return result_of(is_stored ? comparing::compare_records(*options, flags)
                             : comparing::compare_commands(invocation.operands, *options),
                   *options, files);
}

std::vector<Option> compare_flags() {
  auto flags = experiment_flags();
  std::ranges::move(comparison_flags(), std::back_inserter(flags));
  return flags;
}

}  // namespace

CommandResult report_comparison(const Experiment& experiment, CompareOptions options,
                                const output::OutputFiles& files) {
  if (std::ranges::count(options.typed.flags, "metric", &TypedFlag::name) > 0) pick_by_specs(options);
  if (options.compared.empty())
    for (const auto& [name, value] : experiment.plan.options)
      if (name == comparing::compared_metric_option) options.compared.push_back(value);
  return result_of(comparing::compare_rounds(experiment, options), options, files);
}

Subcommand compare_command() {
  return {.name = "compare",
          .purpose = "Run commands in turns, and say how each differs from the first, and how surely",
          .example = "gputare compare --lock-clocks base './bench --old' './bench --new'",
          .operands = "'COMMAND A' 'COMMAND B'...",
          .takes = Subcommand::Operands::words,
          .shared_flags = {flag_set::driver, flag_set::gate, flag_set::lock, flag_set::run, flag_set::verdict,
                           flag_set::exports, "retries suite whole-run termination-log"},
          .own_flags = compare_flags(),
          .execute = compare_sides,
          .failure = failure_of_comparison};
}

}  // namespace gputare
