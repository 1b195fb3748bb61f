#include "session/lock/run_lock.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "judge/ownership/ownership.hpp"
#include "node/keeper/epilog.hpp"
#include "node/keeper/keeper.hpp"
#include "node/keeper/process_users.hpp"
#include "node/keeper/site_limits.hpp"
#include "node/keeper/survey.hpp"
#include "output/console.hpp"
#include "output/locks.hpp"
#include "session/lock/remarks.hpp"
#include "session/queue/reservation.hpp"

namespace gputare {
namespace {

// Utilization lags behind the work, so a GPU that has just been left still reads busy.
constexpr Seconds time_for_utilization_to_fall = 1s;
constexpr Seconds snapshot_interval = 250ms;

std::optional<std::string> listed_user(const GpuState& gpu, const Policy& policy) {
  if (gpu.processes.is(Missing::not_supported) || gpu.processes.is(Missing::asleep)) return std::nullopt;
  if (!gpu.processes)
    return fmt::format("somebody else may be at work on it: its process list cannot be read ({})",
                       name_of(gpu.processes.error()));
  const bool screen = has_desktop(gpu.info.display_active, *gpu.processes);
  for (const GpuProcess& process : *gpu.processes) {
    const Owner owner = owner_of(process, policy, nullptr, screen);
    if ((owner == Owner::foreign || owner == Owner::unknown) && is_another_users(process, invoking_uid()))
      return fmt::format("{} works on it, and would be slowed: {}",
                         process.facts ? "another user" : "a process of an unknown user", describe(process));
  }
  return std::nullopt;
}

/// A container may hide another user's process, and then only its memory and its load show.
bool has_hidden_user(const GpuState& gpu, const Policy& policy) {
  const Sample& sample = gpu.sample;
  return gpu.processes && gpu.processes->empty() && !gpu.info.display_active && sample.busy &&
         *sample.busy > policy.gate.max_busy && sample.memory_used &&
         *sample.memory_used > idle_memory(gpu.info);
}

Reply exchange_with_keeper(Supervisor& supervisor, const Options& options, Request::Body request) {
  const Seconds limit =
      std::holds_alternative<Release>(request) ? time_to_restore(options) : options.driver_timeout * 4 + 2s;
  return supervisor.exchange(std::move(request), limit, Supervisor::Interruptible::no);
}

}  // namespace

Result<> ask_keeper(Supervisor& supervisor, const Options& options, Request::Body request) {
  return exchange_with_keeper(supervisor, options, std::move(request)).result();
}

void recover_leftovers(Supervisor& supervisor, const Options& options, const std::vector<SeenLock>& locks,
                       const std::vector<std::string>& gpus) {
  std::vector<std::string> abandoned;
  for (const auto& gpu : gpus)
    if (std::ranges::any_of(locks, [&](const SeenLock& lock) { return lock.abandoned && lock.gpu == gpu; }))
      abandoned.push_back(gpu);
  if (abandoned.empty()) return;
  if (const auto recovered = ask_keeper(supervisor, options, Recover{abandoned}); !recovered)
    return warn(
        {"an earlier run left a setting changed: " + recovered.error().what, recovered.error().next_step});
  print_message(fmt::format("gputare: restored {}, which an earlier run left locked\n",
                            label_uuids(supervisor.node().hello(), abandoned)));
}

std::string restore_command(const Options& options) {
  std::vector<std::string> words{"gputare", "restore"};
  if (options.state_dir != Options{}.state_dir) words.insert(words.end(), {"--state-dir", options.state_dir});
  return shell_words(words);
}

Result<> check_nobody_else_works(Supervisor& supervisor, const Options& options,
                                 const std::vector<std::string>& gpus) {
  if (options.force || gpus.empty()) return {};
  const Watch watch{
      .gpus = gpus, .interval = snapshot_interval, .list_interval = snapshot_interval, .live = true};
  auto checked = supervisor.ask(watch, options.driver_timeout, Supervisor::Interruptible::yes);
  const Time deadline = after(BootClock::now(), time_for_utilization_to_fall);
  for (const GpuState& gpu : supervisor.node().gpus()) {
    if (!checked || std::ranges::count(gpus, gpu.info.uuid) == 0) continue;
    while (has_hidden_user(gpu, options.policy) && BootClock::now() < deadline) supervisor.poll(deadline);
    auto user = listed_user(gpu, options.policy);
    if (!user && has_hidden_user(gpu, options.policy))
      user = fmt::format("a process that is hidden from us keeps it {} busy, and would be slowed",
                         to_text(*gpu.sample.busy));
    if (user)
      checked = failed_to("lock " + label(gpu.info),
                          {*user,
                           "wait for it with gputare wait, or choose another GPU with --gpus; --force "
                           "locks all the same"});
  }
  // The agent's samples would hold up the keeper's calls.
  supervisor.send(Watch{.interval = snapshot_interval, .list_interval = snapshot_interval});
  return checked;
}

RunLock::RunLock(Supervisor& supervisor, const Options& options, std::string run_id)
    : supervisor_(supervisor),
      options_(options),
      run_id_(std::move(run_id)),
      events_(supervisor.on_event([this](const Event& event, const GpuState* /*sampled*/) {
        const auto* const trouble = std::get_if<Trouble>(&event.body);
        has_lost_the_daemon_ =
            has_lost_the_daemon_ || (trouble != nullptr && trouble->message == daemon_has_gone);
      })) {}

Result<Locked> RunLock::lock(const std::vector<std::string>& gpus, Until until) {
  gpus_ = gpus;
  Lock request{.gpus = gpus,
               .settings = options_.settings,
               .run_id = run_id_,
               .until = until,
               .job_id = own_job_id(),
               .duration = until == Until::run_ends ? std::nullopt : options_.lock_duration,
               .forced = options_.force};
  // Root's standing locks are the site's own, so the site's limits do not bind them.
  const auto limits = invoking_uid() == 0 && in_host_user_namespace()
                          ? HoldLimits{}
                          : limits_in_force(options_.socket, options_.daemon.holds);
  const auto limited = apply_limits(request, limits);
  Reply reply =
      limited ? exchange_with_keeper(supervisor_, options_, request) : Reply{.error = limited.error()};
  refused_ = reply.error.has_value();
  if (reply.error) return fail(*reply.error);
  locked_ = std::move(reply.locked).value_or(Locked{});
  seen_in_journal_ = locked_.route != Route::daemon || !journalled(true).empty();
  report_rounding(supervisor_.node().hello(), locked_.locks);
  if (until == Until::run_ends && locked_.route != Route::daemon &&
      (own_job_id() ? !has_epilog(options_.state_dir) : !supervisor_.node().hello().sees_host_pids))
    warn({"if this whole job or container is killed, gputare is not left to restore the settings",
          "gputare daemon or gputare slurm epilog would; without them, " + mend({gpus.front()}) +
              (gpus.size() > 1 ? ", and so on for each GPU" : "")});
  return locked_;
}

Result<> renew_standing_lock(Supervisor& supervisor, const Options& options, const Lock& request) {
  const Reply reply = exchange_with_keeper(supervisor, options, request);
  const auto names = label_uuids(supervisor.node().hello(), request.gpus);
  // A run needs no privilege to go on under its user's lock, and its verdict says whether that lock held.
  if (reply.denied) {
    warn({fmt::format("no route lets you make your lock on {} again, so the run is only judged against it",
                      names),
          "see gputare doctor"});
    return {};
  }
  if (!reply.locked || !reply.locked->route) return reply.result();
  // The keeper made a new lock, so the standing lock must have ended in the meantime.
  return ask_keeper(supervisor, options, Release{}).and_then([&]() -> Result<> {
    return fail(fmt::format("your lock on {} has just ended", names), "run again");
  });
}

Result<Locked> RunLock::still_held(const std::vector<std::string>& gpus) const {
  const bool is_held = seen_in_journal_ ? journalled(true).size() >= gpus_.size() : !has_lost_the_daemon_;
  if (gpus == gpus_ && is_held) return locked_;
  return fail(
      fmt::format("the lock on {} has ended between two runs", label_uuids(supervisor_.node().hello(), gpus)),
      "its keeper or the daemon was ended, or somebody ran gputare restore; start again");
}

std::vector<std::string> RunLock::journalled(bool only_held) const {
  std::vector<std::string> gpus;
  for (const auto& lock : survey_locks(options_.state_dir))
    if (lock.run_id == run_id_ && (!lock.abandoned || !only_held)) gpus.push_back(lock.gpu);
  return gpus;
}

Result<> RunLock::release() {
  if (!released_) released_ = release_now();
  return *released_;
}

Result<> RunLock::release_now() {
  // Only the keeper's own answer says that the settings are back. Without one, the journal must show it.
  const auto released = exchange_with_keeper(supervisor_, options_, Release{}).released;
  const auto error = released ? released->error : error_of(clean_up_after_loss());
  if (!error) return {};
  auto left = journalled(false);
  if (left.empty()) left = gpus_;  // Somebody has removed the journal.
  return fail(
      fmt::format("{} may still be locked: {}", label_uuids(supervisor_.node().hello(), left), error->what),
      "once the driver answers, " + mend(left));
}

Result<> RunLock::clean_up_after_loss() {
  if (refused_ && !supervisor_.agent_loss() && journalled(false).empty()) return {};
  // Once its agent has gone, a keeper that is still alive restores by itself.
  supervisor_.dismiss_agent();
  const Time deadline = after(BootClock::now(), time_to_restore(options_));
  while (!journalled(true).empty()) {
    if (BootClock::now() >= deadline) return fail("the keeper is stopped, or stuck in the driver");
    supervisor_.poll(after(BootClock::now(), 10ms));
  }
  const auto abandoned = journalled(false);
  if (abandoned.empty()) return {};
  return supervisor_.replace_agent().and_then(
      [&] { return ask_keeper(supervisor_, options_, Recover{abandoned}); });
}

std::string RunLock::mend(const std::vector<std::string>& gpus) const {
  std::vector<std::string> by_hand;
  for (const auto& lock : locked_.locks)
    if (std::ranges::count(gpus, lock.gpu) > 0) by_hand.push_back(lock.mend);
  return fmt::format("run {}{}{}", locked_.route == Route::own ? "as root: " : "", restore_command(options_),
                     by_hand.empty() ? "" : " (or: " + join(by_hand, "; ") + ")");
}

}  // namespace gputare
