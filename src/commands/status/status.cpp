#include "commands/slurm_job/commands.hpp"
#include "commands/status/snapshot.hpp"
#include "commands/subcommand.hpp"
#include "output/console.hpp"
#include "output/node_json.hpp"
#include "output/unbound_gpus.hpp"
#include "record/model/outcome.hpp"

namespace gputare {
namespace {

Result<CommandResult> show_node(const Invocation& invocation,
                                std::string (*as_text)(const NodeView&, const Style&),
                                std::string (*as_json)(const NodeView&)) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return fail(options.error());

  if (options->slurm) return show_job(invocation.subcommand->name, *options);
  Supervisor supervisor{*options};
  supervisor.show_all_gpus();
  NodeView node = take_snapshot(supervisor, *options);
  if (invocation.subcommand->name == "who") add_job_details(node, *options);
  if (const auto signal = supervisor.interruption()) return CommandResult{.signal = signal};

  CommandResult result{.exit_code = node.error ? exit_code::error : exit_code::ok,
                       .as_json = options->json,
                       .text = node.gpus.empty() ? "" : as_text(node, output_style()),
                       .json = as_json(node),
                       .warnings = unbound_gpu_warnings(node.hello)};
  if (node.error) result.errors = {*node.error};
  for (const auto& driver : node.hello.drivers)
    if (!node.error && driver.installed && driver.error) result.warnings.push_back(*driver.error);
  return result;
}

Result<CommandResult> show_status(const Invocation& invocation) {
  return show_node(invocation, render_status, status_json);
}

Result<CommandResult> show_processes(const Invocation& invocation) {
  return show_node(invocation, render_who, who_json);
}

}  // namespace

Subcommand status_command() {
  return {.name = "status",
          .purpose = "Show the GPUs and their state",
          .example = "gputare status --json",
          .shared_flags = {flag_set::driver, flag_set::slurm_job, "gpus profiling"},
          .execute = show_status};
}

Subcommand who_command() {
  return {.name = "who",
          .purpose = "Show which processes hold each GPU",
          .example = "gputare who --gpus 0-3",
          .shared_flags = {flag_set::driver, flag_set::slurm_job, "gpus container-names lookup-timeout"},
          .execute = show_processes};
}

}  // namespace gputare
