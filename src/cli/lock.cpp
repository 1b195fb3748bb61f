#include <fmt/format.h>

#include "cli/commands.hpp"
#include "commands/lock/standing_lock.hpp"
#include "commands/slurm_job/commands.hpp"
#include "output/answers.hpp"
#include "output/console.hpp"
#include "record/model/outcome.hpp"

namespace gputare::cli {

int lock(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return refuse(invocation, options.error());
  if (options->slurm) return lock_job(*options);
  Supervisor supervisor{*options};
  return answer_lock(lock_node(supervisor, *options), options->json);
}

int restore(const Invocation& invocation) {
  const auto resolved = resolve_despite_config(invocation.flags);
  if (!resolved) return refuse(invocation, resolved.error());
  const auto& [options, mistake] = *resolved;
  if (mistake) warn(*mistake);
  if (options.slurm) return restore_job(options);
  Supervisor supervisor{options};
  RestoreResult result = restore_node(supervisor, options);
  // What was left out may be the state folder, and then the journal is elsewhere.
  if (mistake && result.restored.empty() && result.exit_code() == exit_code::ok)
    result.error = {fmt::format("there is nothing to restore in {}", options.state_dir.native()),
                    "mend the config file, in case it names another state folder"};
  return answer_restore(result, options.json);
}

}  // namespace gputare::cli
