#include <fmt/format.h>

#include "commands/slurm_job/commands.hpp"
#include "commands/subcommand.hpp"
#include "node/keeper/journal.hpp"
#include "output/result.hpp"
#include "record/model/outcome.hpp"
#include "session/lock/standing_lock.hpp"

namespace gputare {
namespace {

std::vector<Option> lock_flags() {
  // clang-format off
  return {
    {"for", "DURATION", "Settings", "Restore after this long at the latest",
     [](Options& o, Text t) { return store(o.lock_duration, parse_at_least(t, 100ms)); }},
  };
  // clang-format on
}

Result<CommandResult> lock_gpus(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return fail(options.error());
  if (options->slurm) return lock_job(*options);
  Supervisor supervisor{*options};
  return result_of(lock_node(supervisor, *options), options->json);
}

Result<CommandResult> restore_gpus(const Invocation& invocation) {
  Options options;
  const auto config_is_wrong = apply_despite_config(invocation.flags, options);
  if (!config_is_wrong) return fail(config_is_wrong.error());
  if (options.slurm) return restore_job(options);
  Supervisor supervisor{options};
  RestoreResult result = restore_node(supervisor, options);
  const bool found_nothing = result.restored.empty() && result.exit_code() == exit_code::ok;
  if (found_nothing && holds_unmapped_journal(options.state_dir))
    result.error = {"a rootless container cannot tell whose the node's locks are", "restore from the host"};
  // What was left out may be the state folder, and then the journal is elsewhere.
  if (found_nothing && *config_is_wrong)
    result.error = {fmt::format("there is nothing to restore in {}", options.state_dir.native()),
                    "mend the config file, in case it names another state folder"};
  return result_of(result, options.json);
}

}  // namespace

Subcommand lock_command() {
  return {.name = "lock",
          .purpose = "Lock settings, and leave them until gputare restore or the Slurm job's end",
          .example = "gputare lock --gpus 0-3 --lock-clocks 1410 --for 2h",
          .shared_flags = {flag_set::driver, flag_set::lock, flag_set::slurm_job, "gpus"},
          .own_flags = lock_flags(),
          .execute = lock_gpus};
}

Subcommand restore_command() {
  return {.name = "restore",
          .purpose = "Put back what gputare lock set, or a killed run left",
          .example = "gputare restore",
          .shared_flags = {flag_set::driver, flag_set::slurm_job, "gpus force"},
          .execute = restore_gpus};
}

}  // namespace gputare
