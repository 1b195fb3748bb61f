#include "experiment/stored.hpp"

#include <algorithm>

#include "experiment/index.hpp"
#include "run/rejudge.hpp"

namespace gputare {

Result<Experiment> read_experiment(const Path& folder, const Flags& flags) {
  auto experiment = read_index(folder);
  if (!experiment) return experiment;
  for (auto& run : experiment->runs) {
    auto summary = judge_record(folder / run.record, flags);
    if (!summary) return fail(summary.error());
    run.summary = std::move(*summary);
  }
  return experiment;
}

Result<Options> options_for(const ExperimentPlan& plan, const Flags& flags) {
  Options options;
  const auto table = option_table();
  for (const auto& [name, value] : plan.options) {
    const auto option = std::ranges::find(table, name, &Option::name);
    // A folder may come from anybody, and must not choose the files that we write.
    if (option == table.end() || option->kind == Option::Kind::path) continue;
    if (const auto applied = option->apply(options, value); !applied)
      return failed_to("read the experiment's --" + name, applied.error());
  }
  return apply_user_layers(flags, options).map([&] { return options; });
}

}  // namespace gputare
