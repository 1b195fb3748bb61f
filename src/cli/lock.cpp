#include <fmt/format.h>

#include "cli/commands.hpp"
#include "job/commands.hpp"
#include "report/node_json.hpp"
#include "run/console.hpp"
#include "run/standing_lock.hpp"

namespace gputare::cli {
namespace {

int tell_errors(const auto& result) {
  for (const auto& error : {result.error, result.restore_error})
    if (error) tell(*error);
  return result.exit_code();
}

}  // namespace

int lock(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return refuse(invocation, options.error());
  if (options->slurm) return lock_job(*options);
  Lead lead{*options};
  const LockResult result = lock_node(lead, *options);
  print(options->json ? lock_json(result) : render_lock_result(result));
  return tell_errors(result);
}

int restore(const Invocation& invocation) {
  const auto resolved = resolve_despite_config(invocation.flags);
  if (!resolved) return refuse(invocation, resolved.error());
  const auto& [options, mistake] = *resolved;
  if (mistake) warn(*mistake);
  if (options.slurm) return restore_job(options);
  Lead lead{options};
  RestoreResult result = restore_node(lead, options);
  // What was left out may be the state folder, and then the journal is elsewhere.
  if (mistake && result.restored.empty() && result.exit_code() == exit_code::ok)
    result.error = {fmt::format("there is nothing to restore in {}", options.state_dir.native()),
                    "mend the config file, in case it names another state folder"};
  tell(render_restore_result(result));
  if (options.json) print(restore_json(result));
  return tell_errors(result);
}

}  // namespace gputare::cli
