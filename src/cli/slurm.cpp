#include <fmt/format.h>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "commands/slurm_hooks/hook.hpp"
#include "node/keeper/epilog.hpp"

namespace gputare::cli {
namespace {

Result<hooks::Hook> hook_of(const Invocation& invocation) {
  const auto& words = invocation.operands;
  if (const auto hook = words.size() == 1 ? from_name<hooks::Hook>(words.front()) : std::nullopt)
    return *hook;
  return fail(words.empty() ? "no hook was named" : fmt::format("'{}' is not a hook", join(words, " ")),
              "run gputare slurm prolog, or gputare slurm epilog");
}

}  // namespace

int slurm(const Invocation& invocation) {
  const Time start = BootClock::now();
  const auto hook = hook_of(invocation);
  if (!hook) return refuse_slurm(invocation, hook.error());
  const auto options = resolve_options(invocation.flags);
  if (!options) return refuse_slurm(invocation, options.error());
  if (const auto job = hooks::read_job(*hook); !job && !hooks::is_called_by_slurm())
    return refuse(invocation, job.error());
  if (*hook == hooks::Hook::epilog && hooks::is_called_by_slurm()) mark_epilog(options->state_dir);
  return hooks::run_hook(*hook, *options, std::nullopt, start);
}

// One mistake in a shared script or config file would otherwise drain every node in turn.
int refuse_slurm(const Invocation& invocation, const Error& error) {
  if (!hooks::is_called_by_slurm()) return refuse(invocation, error);
  const Time start = BootClock::now();
  const auto& words = invocation.operands;
  return hooks::run_hook(words.empty() ? std::nullopt : from_name<hooks::Hook>(words.front()),
                         salvage_options(invocation.flags), error, start);
}

}  // namespace gputare::cli
