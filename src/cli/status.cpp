#include "cli/commands.hpp"
#include "commands/slurm_job/commands.hpp"
#include "commands/status/snapshot.hpp"
#include "output/console.hpp"
#include "output/node_json.hpp"
#include "output/unbound_gpus.hpp"
#include "record/model/outcome.hpp"

namespace gputare::cli {
namespace {

int show(const Invocation& invocation, std::string (*as_text)(const NodeView&, const Style&),
         std::string (*as_json)(const NodeView&)) {
  auto options = resolve_options(invocation.flags);
  if (!options) return refuse(invocation, options.error());
  options->shows_all_gpus = true;
  if (options->slurm) return show_job(invocation.subcommand->name, *options);
  Supervisor supervisor{*options};
  NodeView node = take_snapshot(supervisor, *options);
  if (invocation.subcommand->name == "who") add_job_details(node, *options);
  if (const auto signal = supervisor.interruption()) end_by_signal(*signal);

  const bool printed = print(options->json       ? as_json(node)
                             : node.gpus.empty() ? ""
                                                 : as_text(node, output_style()));
  for (const Error& warning : unbound_gpu_warnings(node.hello)) warn(warning);
  if (node.error) {
    print_message(*node.error);
    return exit_code::error;
  }
  for (const auto& driver : node.hello.drivers)
    if (driver.installed && driver.error) warn(*driver.error);
  return printed ? exit_code::ok : exit_code::error;
}

}  // namespace

int status(const Invocation& invocation) { return show(invocation, render_status, status_json); }

int who(const Invocation& invocation) { return show(invocation, render_who, who_json); }

}  // namespace gputare::cli
