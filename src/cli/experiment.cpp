#include "cli/experiment.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "cli/commands.hpp"
#include "commands/experiment/stored.hpp"

namespace gputare::cli {
namespace {

struct ExperimentKind {
  std::string_view name;
  /// The options are the experiment's own, but for what the user gives now.
  int (*report)(const Invocation&, const Experiment&, const Options&);
};

}  // namespace

int report_experiment(const Invocation& invocation, const Path& folder) {
  const std::vector<ExperimentKind> kinds{{"compare", report_comparison}, {"sweep", report_sweep}};
  if (invocation.flag("trace"))
    return refuse(invocation,
                  {fmt::format("--trace is of runs, and {} is a comparison or a sweep", folder.native()),
                   "name its records, as in gputare report FOLDER/*.jsonl --trace FILE"});
  const auto experiment = read_experiment(folder, invocation.flags);
  if (!experiment) return refuse(invocation, experiment.error());
  const auto kind = std::ranges::find(kinds, experiment->plan.kind, &ExperimentKind::name);
  if (kind == kinds.end())
    return refuse(invocation, {fmt::format("{} is an experiment of an unknown kind, '{}'", folder.native(),
                                           experiment->plan.kind),
                               "read it with the version of gputare that wrote it"});
  auto options = options_for(experiment->plan, invocation.flags);
  if (!options) return refuse(invocation, options.error());
  options->summary.reset();  // A config file may name one, for the commands that run something.
  return kind->report(invocation, *experiment, *options);
}

}  // namespace gputare::cli
