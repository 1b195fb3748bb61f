#include "commands/experiment/command.hpp"

#include <algorithm>
#include <limits>

#include "base/text.hpp"
#include "commands/experiment/folder.hpp"
#include "session/rejudge.hpp"

namespace gputare {
namespace {

constexpr int most_rounds = 10'000;

Result<Ratio> parse_confidence(Text text) {
  return parse_share(text).and_then([&](Ratio level) -> Result<Ratio> {
    if (level >= percent(50) && level <= percent(99.9999)) return level;
    return fail(fmt::format("'{}' is not a confidence from 50% to 99.9999%", text), "write it like 95%");
  });
}

bool says_where_to_read(std::string_view metric) {
  const std::string text = lower_case(metric);
  return std::ranges::any_of(split(text, '='), [](std::string_view piece) {
    return piece.starts_with("regex:") || piece.starts_with("json:") || piece.starts_with("file:");
  });
}

}  // namespace

std::vector<Option> experiment_flags() {
  // clang-format off
  return {
    {"runs", "N", experiment_group, "Runs that count, of each command or point (default: 10; in sweep, 4)",
     [](ExperimentOptions& o, Text t) { return store(o.runs, parse_count(t, 1, most_rounds)); }},
    {"warmup", "N", experiment_group, "Runs before those, which do not count (default: 0; in sweep, 1)",
     [](ExperimentOptions& o, Text t) { return store(o.warmup, parse_count(t, 0, most_rounds)); }},
    {"seed", "N", experiment_group, "For the order of the runs (default: a new one, which is recorded)",
     [](ExperimentOptions& o, Text t) { return store(o.seed, parse_count(t, 0, std::numeric_limits<int>::max())); }},
    {"confidence", "PERCENT", experiment_group, "That the intervals hold the truth (default: 95%)",
     [](ExperimentOptions& o, Text t) { return store(o.confidence, parse_confidence(t)); }},
  };
  // clang-format on
}

std::vector<std::string> take_metric_names(Flags& flags) {
  std::vector<std::string> taken;
  std::erase_if(flags.uses, [&](const FlagUse& use) {
    if (use.option->name != "metric" || trim(use.value).empty() || says_where_to_read(use.value))
      return false;
    taken.emplace_back(trim(use.value));
    return true;
  });
  return taken;
}

Result<> check_own_figure(const std::string& name, const Options& options) {
  if (name == wall_time || name == gpu_energy) return {};
  if (name == energy_of_a_token) {
    if (options.policy.part.window) return {};
    return fail(fmt::format("--metric {} needs a serving benchmark's result", name),
                "name it with --window file:PATH");
  }
  return parse_metric(name).map([](const MetricSpec& /*spec*/) {}).map_error([](const Error& error) {
    return Error{"--metric: " + error.what,
                 fmt::format("{}; or name {} or {}", error.next_step, wall_time, gpu_energy)};
  });
}

void add_halt(CommandResult& result, const std::optional<Halt>& halt) {
  if (!halt) return;
  if (const auto output = trim(halt->output); !output.empty()) {
    result.message = "gputare: the command's output ends:\n";
    for (const auto line : split(output, '\n')) result.message += "  | " + printable(line) + '\n';
  }
  result.errors = {halt->error};
  result.signal = halt->signal;
}

Result<Experiment> read_experiment(const Path& folder, const Flags& flags) {
  auto experiment = read_index(folder);
  if (!experiment) return experiment;
  std::vector<const Summary*> all;
  all.reserve(experiment->runs.size());
  for (auto& run : experiment->runs) {
    auto summary = judge_record(folder / run.record, flags, ResultFiles::leave, [&](const Event& event) {
      if (const auto* const locked = std::get_if<Locked>(&event.body)) run.locks = locked->locks;
    });
    if (!summary) return fail(summary.error());
    run.summary = std::move(*summary);
    all.push_back(&run.summary);
  }
  if (const auto named = check_metric_flags(flags, all); !named) return fail(named.error());
  return experiment;
}

Result<> apply_stored_options(const ExperimentPlan& plan, const Flags& flags, Options& options) {
  for (const auto& [name, value] : plan.options) {
    const Option* const option = find_option(flags.table, name);
    // A folder may come from anybody, and must not choose the files that we write.
    if (option == nullptr || option->kind == Option::Kind::path) continue;
    if (const auto applied = option->apply(options, value); !applied)
      return failed_to("read the experiment's --" + name, applied.error());
  }
  return apply_user_layers(flags, options);
}

}  // namespace gputare
