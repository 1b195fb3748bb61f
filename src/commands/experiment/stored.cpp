#include "commands/experiment/stored.hpp"

#include <algorithm>

#include "commands/experiment/index.hpp"
#include "session/rejudge.hpp"

namespace gputare {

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
