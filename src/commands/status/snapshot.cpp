#include "commands/status/snapshot.hpp"

#include <algorithm>

#include "node/keeper/survey.hpp"
#include "node/process/host.hpp"
#include "node/process/squeue.hpp"
#include "output/console.hpp"
#include "session/client/choice.hpp"
#include "session/client/profiling.hpp"
#include "session/queue/holds.hpp"
#include "session/queue/reservation.hpp"

namespace gputare {
namespace {

constexpr Seconds never_again = 1h;

std::optional<Error> why_unread(const Supervisor& supervisor, const GpuState& gpu, const Result<>& looked) {
  if (auto error = unusable(gpu)) return error;
  if (gpu.sampled_at) return std::nullopt;
  if (auto hung = supervisor.hung_call({gpu.info.uuid}, 0s)) return hung;
  return looked ? Error{"the agent sent no sample"} : looked.error();
}

void add_profiles(NodeView& view, const std::map<std::string, Profiled>& profiles) {
  for (auto& gpu : view.gpus)
    if (const auto found = profiles.find(gpu.info.uuid); found != profiles.end()) gpu.profile = found->second;
}

void add_claims(std::vector<GpuState>& gpus, const Path& state_dir) {
  const auto locks = survey_locks(state_dir);
  Lease onlooker{state_dir, onlookers_ticket(), {}};
  onlooker.refresh();
  const auto holds = survey_holds(state_dir);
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

}  // namespace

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
  const auto looked = supervisor.ask(watch, options.driver_timeout, Supervisor::Interruptible::yes);

  for (const auto& gpu : node.gpus())
    if (shown(gpu)) view.gpus.emplace_back(gpu).info.error = why_unread(supervisor, gpu, looked);
  if (options.profiling && looked) add_profiles(view, profile_once(supervisor, options, watch.gpus));
  add_claims(view.gpus, options.state_dir);
  if (std::ranges::all_of(view.gpus, [](const GpuState& gpu) { return gpu.info.error.has_value(); }))
    view.error = failed_to("read any GPU", *view.gpus.front().info.error).value();
  return view;
}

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

}  // namespace gputare
