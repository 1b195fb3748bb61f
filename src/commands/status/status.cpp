#include <algorithm>

#include "commands/slurm_job/commands.hpp"
#include "commands/status/node_view.hpp"
#include "commands/subcommand.hpp"
#include "node/keeper/survey.hpp"
#include "node/process/host.hpp"
#include "node/process/squeue.hpp"
#include "output/console.hpp"
#include "output/gpu_text.hpp"
#include "record/model/outcome.hpp"
#include "session/client/choice.hpp"
#include "session/client/profiling.hpp"
#include "session/client/supervisor.hpp"
#include "session/queue/holds.hpp"
#include "session/queue/reservation.hpp"

namespace gputare {
namespace {

constexpr Seconds never_again = 1h;

std::optional<Error> why_unread(const Supervisor& supervisor, const GpuState& gpu, const Result<>& sampled) {
  if (auto error = unusable(gpu)) return error;
  if (gpu.sampled_at) return std::nullopt;
  if (auto hung = supervisor.hung_call({gpu.info.uuid}, 0s)) return hung;
  return sampled ? Error{"the agent sent no sample"} : sampled.error();
}

void add_profiles(NodeView& view, const std::map<std::string, Profiled>& profiles) {
  for (auto& gpu : view.gpus)
    if (const auto found = profiles.find(gpu.info.uuid); found != profiles.end()) gpu.profile = found->second;
}

void add_locks_and_leases(std::vector<GpuState>& gpus, const Hello& hello, const Options& options) {
  Lease onlooker{options.state_dir, onlookers_ticket(), {}};
  join_nodes_queue(onlooker, hello, options);
  onlooker.refresh();
  auto locks = survey_locks(options.state_dir);
  locks.insert(locks.end(), onlooker.remote_locks().begin(), onlooker.remote_locks().end());
  const auto holds = survey_holds(options.state_dir);
  for (auto& gpu : gpus) {
    for (const auto& hold : holds)
      if (hold.gpu == gpu.info.uuid) gpu.holds.push_back(hold);
    for (const auto& lock : locks)
      if (gpu.info.uuid == lock.gpu && (!gpu.lock || gpu.lock->abandoned)) gpu.lock = lock;
    if (const auto* const holder = onlooker.queue().holder(gpu.info.uuid))
      gpu.lessee = {holder->ticket.pid, holder->user, holder->ticket.command};
    gpu.queue_length = static_cast<int>(onlooker.queue().ahead(gpu.info.uuid).size());
  }
}

/// Reads the GPUs once, for `status` and `who`. One that hangs or is lost does not hide the others.
NodeView take_snapshot(Supervisor& supervisor, const Options& options) {
  supervisor.set_shows_all_arguments(true);
  const auto& node = supervisor.node();
  const auto selection =
      supervisor.open(options.driver_timeout)
          .and_then([&] { return check_has_gpus(node.hello()); })
          .and_then(
              [&] { return options.gpus ? select_listed(node.hello().gpus, *options.gpus) : Selection{}; });
  NodeView view{.hello = node.hello(), .name = node_name()};
  if (!selection) {
    view.error = selection.error();
    return view;
  }
  const auto shown = [&](const GpuState& gpu) {
    return !options.gpus || std::ranges::count(selection->indexes, gpu.info.index) > 0;
  };

  Watch watch{.interval = never_again, .list_interval = never_again};
  for (const auto& gpu : node.gpus())
    if (shown(gpu) && !gpu.info.error) watch.gpus.push_back(gpu.info.uuid);
  const auto sampled = supervisor.ask(watch, options.driver_timeout, Supervisor::Interruptible::yes);

  for (const auto& gpu : node.gpus())
    if (shown(gpu)) view.gpus.emplace_back(gpu).info.error = why_unread(supervisor, gpu, sampled);
  if (options.profiling && sampled) add_profiles(view, profile_once(supervisor, options, watch.gpus));
  add_locks_and_leases(view.gpus, view.hello, options);
  if (std::ranges::all_of(view.gpus, [](const GpuState& gpu) { return gpu.info.error.has_value(); }))
    view.error = failed_to("read any GPU", *view.gpus.front().info.error).value();
  return view;
}

/// Asks Slurm for what /proc does not tell about the jobs of the GPUs' processes.
void add_job_details(NodeView& view, const Options& options) {
  JobDirectory jobs{options.lookup_timeout};
  for (GpuState& gpu : view.gpus)
    if (gpu.processes)
      for (GpuProcess& process : *gpu.processes)
        if (process.facts) jobs.complete(process.facts.edit());
  if (jobs.timed_out())
    warn({"squeue has not answered in time, so some jobs lack their names",
          "give it longer with --lookup-timeout, or 0 to do without it"});
}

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
