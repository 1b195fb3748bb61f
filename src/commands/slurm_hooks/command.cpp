#include <fmt/format.h>

#include <array>
#include <set>

#include "base/text.hpp"
#include "commands/slurm_hooks/hook.hpp"
#include "commands/slurm_hooks/options.hpp"
#include "commands/subcommand.hpp"
#include "node/keeper/epilog.hpp"

namespace gputare {
namespace {

Result<> apply_drain_on(HookOptions& options, Text text) {
  std::set<HookCondition> conditions;
  for (const auto word : split(text, ',')) {
    const auto name = normal_name(word);
    if (name == "any") {
      for (const auto& row : names(HookCondition{})) conditions.insert(row.value);
    } else if (!name.empty() && name != "none") {
      const auto condition = parse_choice<HookCondition>(word, "a condition");
      if (!condition) return fail(condition.error().what, condition.error().next_step + ", any, none");
      conditions.insert(*condition);
    }
  }
  options.drain_on = std::move(conditions);
  return {};
}

Result<std::string> parse_gpu_numbers(Text text) {
  if (text.find_first_of("0123456789") != Text::npos) return std::string{text};
  const auto order = parse_choice<GpuOrder>(text, "an order of GPUs");
  if (!order)
    return fail(order.error().what, order.error().next_step + ", or list the GPUs as gres.conf does");
  return std::string{name_of(*order)};
}

std::vector<Option> hook_flags() {
  // clang-format off
  return {
    {"drain-on", "LIST", "The hooks",
     "Fail, so that Slurm drains the node, on: busy, leftovers, locked, restore-failed, timeout, error, or any (default: none)",
     apply_drain_on},
    {"kill", "", "The hooks", "In the epilog, end the job's processes that are still on its GPUs",
     [](HookOptions& o, Text t) { return store(o.kill, parse_toggle(t)); }, Option::Kind::toggle},
    {"gpu-numbers", "ORDER|LIST", "The hooks",
     "What Slurm's GPU numbers count: index (AutoDetect), minor (device files), kfd (ROCm's order), or these GPUs",
     [](HookOptions& o, Text t) { return store(o.gpu_numbers, parse_gpu_numbers(t)); }},
    {"prolog-timeout", "DURATION", "The hooks", "The prolog has ended after this long (default: 5s, plus the driver's start)",
     [](HookOptions& o, Text t) { return store(o.prolog_timeout, parse_at_least(t, 1s)); }},
    {"epilog-timeout", "DURATION", "The hooks", "The epilog has ended after this long (default: 45s, plus the driver's start)",
     [](HookOptions& o, Text t) { return store(o.epilog_timeout, parse_at_least(t, 1s)); }},
    {"log-file", "FILE", "The hooks", "Append the messages here too, since slurmd keeps only those of a hook that fails",
     [](HookOptions& o, Text t) { return store(o.log_file, parse_text(t)); }, Option::Kind::path},
    {"syslog", "", "The hooks", "Send them to syslog too",
     [](HookOptions& o, Text t) { return store(o.syslog, parse_toggle(t)); }, Option::Kind::toggle},
    {"dcgm-exporter-dir", "DIR", "The hooks", "Keep dcgm-exporter's job mapping here (its --hpc-job-mapping-dir)",
     [](HookOptions& o, Text t) { return store(o.dcgm_exporter_dir, parse_text(t)); }, Option::Kind::path},
    {"amd-exporter-dir", "DIR", "The hooks", "Keep the job files of AMD's device metrics exporter here (/var/run/exporter)",
     [](HookOptions& o, Text t) { return store(o.amd_exporter_dir, parse_text(t)); }, Option::Kind::path},
    {"jobstats-dir", "DIR", "The hooks", "Keep the job files of Jobstats here (/run/gpustat)",
     [](HookOptions& o, Text t) { return store(o.jobstats_dir, parse_text(t)); }, Option::Kind::path},
  };
  // clang-format on
}

Result<hooks::Hook> hook_of(const Invocation& invocation) {
  const auto& words = invocation.operands;
  if (const auto hook = words.size() == 1 ? from_name<hooks::Hook>(words.front()) : std::nullopt)
    return *hook;
  return fail(words.empty() ? "no hook was named" : fmt::format("'{}' is not a hook", join(words, " ")),
              "run gputare slurm prolog, or gputare slurm epilog");
}

Result<CommandResult> act_as_hook(const Invocation& invocation) {
  const Time start = BootClock::now();
  const auto hook = hook_of(invocation);
  if (!hook) return fail(hook.error());
  const auto options = resolve_options<HookOptions>(invocation.flags);
  if (!options) return fail(options.error());
  if (const auto job = hooks::read_job(*hook); !job && !hooks::is_called_by_slurm()) return fail(job.error());
  if (*hook == hooks::Hook::epilog && hooks::is_called_by_slurm()) mark_epilog(options->state_dir);
  return hooks::run_hook(*hook, *options, std::nullopt, start);
}

// The hook still does its work, or one mistake in a shared script or config file would drain every node in
// turn.
CommandResult failure_of_hook(const Invocation& invocation, const Error& error) {
  if (!hooks::is_called_by_slurm()) return failure(error, invocation.wants_json());
  const Time start = BootClock::now();
  const auto& words = invocation.operands;
  return hooks::run_hook(words.empty() ? std::nullopt : from_name<hooks::Hook>(words.front()),
                         salvage_options<HookOptions>(invocation.flags), error, start);
}

}  // namespace

Subcommand slurm_command() {
  return {
      .name = "slurm",
      .purpose = "Check a job's GPUs before it starts, or restore and drain them after it, as Slurm's hook",
      .example = "gputare slurm epilog --kill --drain-on restore-failed,leftovers",
      .operands = "prolog|epilog",
      .takes = Subcommand::Operands::words,
      .shared_flags = {flag_set::driver, "max-memory max-busy ignore"},
      .own_flags = hook_flags(),
      .execute = act_as_hook,
      .failure = failure_of_hook};
}

}  // namespace gputare
