#include "session/lock/standing_lock.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/container_engine.hpp"
#include "base/os/user.hpp"
#include "node/keeper/survey.hpp"
#include "node/process/procfs.hpp"
#include "output/console.hpp"
#include "output/locks.hpp"
#include "session/client/choice.hpp"
#include "session/lock/remarks.hpp"
#include "session/lock/run_lock.hpp"
#include "session/queue/holds.hpp"
#include "session/queue/reservation.hpp"

namespace gputare {
namespace {

// A waiter takes the lease for as long as one snapshot lasts.
constexpr Seconds time_for_a_passing_lease = 1s;

bool is_among(const std::vector<std::string>& gpus, const std::string& gpu) {
  return std::ranges::count(gpus, gpu) > 0;
}

/// The daemon tells a container of the locks that its state folder does not show.
std::optional<Error> own_lock_outside(const Hello& hello, const Options& options,
                                      const std::vector<std::string>& gpus) {
  Lease onlooker{options.state_dir, onlookers_ticket(), {}};
  join_nodes_queue(onlooker, hello, options);
  onlooker.refresh();
  for (const SeenLock& lock : onlooker.remote_locks())
    if (is_own_standing_lock(lock) && is_among(gpus, lock.gpu))
      return Error{
          fmt::format("your lock on {} cannot be ended from this container", label_uuids(hello, {lock.gpu})),
          "restore from the host"};
  return std::nullopt;
}

// `lock` does not queue, so only the lease's holder is in its way. Another `lock` is waited for, since each
// task of a job step may run one.
Result<> lease_for_locking(Supervisor& supervisor, Reservation& reservation, const Options& options,
                           const std::vector<std::string>& gpus) {
  for (const Time start = BootClock::now();; supervisor.poll(after(BootClock::now(), 20ms))) {
    reservation.want({});
    const auto lent =
        std::ranges::find_if(gpus, [&](const std::string& gpu) { return reservation.queue().is_lent(gpu); });
    if (lent != gpus.end())
      return failed_to(
          "lock " + label_uuids(supervisor.node().hello(), {*lent}),
          {"the gputare run around this command is measuring on it", "lock before that run starts"});

    const auto held = std::ranges::find_if(
        gpus, [&](const std::string& gpu) { return reservation.queue().holder(gpu) != nullptr; });
    if (held == gpus.end() && reservation.take(gpus)) return {};
    const auto* const holder = held == gpus.end() ? nullptr : reservation.queue().holder(*held);
    const Seconds patience =
        holder != nullptr && holder->ticket.brief ? options.driver_timeout * 4 : time_for_a_passing_lease;
    if (auto uninterrupted = supervisor.can_go_on(); !uninterrupted) return uninterrupted;
    if (BootClock::now() - start < patience &&
        (holder == nullptr || holder->ticket.stage == Stage::preparing))
      continue;
    return failed_to(
        "lock " + label_uuids(supervisor.node().hello(), holder != nullptr ? std::vector{*held} : gpus),
        {holder != nullptr ? "it is held by " + describe(*holder) : "another process has the lease",
         "wait for it with gputare wait, or choose other GPUs with --gpus"});
  }
}

/// `lock` does not queue, but it may end a lease or a lock that has long been idle, as a queued run may.
void let_forgotten_holds_go(Supervisor& supervisor, Reservation& reservation, const Options& options,
                            std::vector<std::string> gpus) {
  reservation.want({});
  std::erase_if(gpus, [&](const std::string& gpu) { return !reservation.obstacle(gpu); });
  const Time deadline = after(BootClock::now(), time_for_a_hold_to_end);
  while (has_forgotten_hold(options.state_dir, gpus) && BootClock::now() < deadline &&
         supervisor.can_go_on()) {
    reservation.flag_as_wanted(gpus);
    supervisor.poll(after(BootClock::now(), 50ms));
  }
}

Result<std::vector<std::string>> chosen_uuids(Supervisor& supervisor, const Options& options) {
  return supervisor.open(options.driver_timeout)
      .and_then([&] { return choose_gpus(supervisor.node(), options); })
      .map([&](const Selection& chosen) { return supervisor.node().uuids(chosen.indexes); });
}

void make_standing_lock(Supervisor& supervisor, const Options& options, const std::vector<std::string>& gpus,
                        LockResult& result) {
  Reservation reservation{options, brief_ticket("lock")};
  let_forgotten_holds_go(supervisor, reservation, options, gpus);
  result.error = error_of(lease_for_locking(supervisor, reservation, options, gpus).and_then([&] {
    return check_nobody_else_works(supervisor, options, gpus);
  }));
  if (result.error) return;
  recover_leftovers(supervisor, options, reservation.locks(), gpus);
  std::ranges::for_each(take_ended_locks(options, supervisor.node().hello()), warn);
  reservation.note_use();

  const auto& run_id = reservation.lease().ticket().run_id;
  RunLock lock{supervisor, options, run_id};
  const auto locked = lock.lock(gpus, own_job_id() ? Until::job_ends : Until::restore);
  if (locked) {
    result.route = locked->route;
    std::ranges::for_each(
        remarks_on_earlier_locks(options.state_dir, supervisor.node().hello(), locked->locks), warn);
    if (std::ranges::all_of(locked->locks, &AppliedLock::adopted))
      print_message(
          "gputare: that lock was in the journal already: its settings were made again, and its end stays\n");
    result.locks = survey_locks(options.state_dir);
    std::erase_if(result.locks,
                  [&](const SeenLock& seen) { return seen.abandoned || !is_among(gpus, seen.gpu); });
  } else {
    result.error = locked.error();
    result.restore_error = error_of(lock.release());
  }
}

/// Root may end anybody's lock, but from inside a job, or under a visibility variable, only on its own GPUs.
Result<std::vector<std::string>> gpus_in_view(const Supervisor& supervisor, const Options& options) {
  const auto& hello = supervisor.node().hello();
  if (options.gpus)
    return check_has_gpus(hello)
        .and_then([&] { return select_listed(hello.gpus, *options.gpus); })
        .map([&](const Selection& chosen) { return supervisor.node().uuids(chosen.indexes); });
  const auto visible = select_visible(hello.gpus, environment_variable);
  return visible ? supervisor.node().uuids(visible->indexes) : std::vector<std::string>{};
}

/// With --force, users end their own runs' holds, and root anybody's. Without it only root ends any, and
/// spares a run whose command is going on. From inside a job a lease may be a neighbour's, so its GPU must be
/// named.
bool may_end(const Hold& hold, const Options& options) {
  const bool is_root = ::geteuid() == 0;
  if (own_job_id() && !options.gpus && !options.force) return false;
  if (options.force) return is_root || hold.uid == invoking_uid();
  return is_root && (hold.kind == HoldKind::start || hold.stopped);
}

/// Ends those holds of runs on these GPUs that `may_end` allows.
void end_runs_holds(Supervisor& supervisor, const Options& options, const std::vector<std::string>& gpus,
                    RestoreResult& result) {
  std::vector<Hold> due;
  for (const Hold& hold : survey_holds(options.state_dir))
    if (hold.kind != HoldKind::lock && is_among(gpus, hold.gpu))
      (may_end(hold, options) ? due : result.kept_holds).push_back(hold);
  if (due.empty()) return;
  const auto locked = survey_locks(options.state_dir);
  result.restore_error = error_of(end_holds(supervisor, options, due));
  if (result.restore_error) return;
  for (const auto& lock : locked)
    if (std::ranges::count(due, lock.run_id, &Hold::run_id) > 0) result.restored.push_back(lock.gpu);
  result.ended_holds = std::move(due);
}

/// Adds the locks that are not this user's to end to `result.kept`.
std::vector<std::string> gpus_to_restore(const Options& options, const std::vector<std::string>& in_view,
                                         RestoreResult& result) {
  std::vector<std::string> due;
  for (const auto& lock : survey_locks(options.state_dir)) {
    const bool meant =
        is_among(in_view, lock.gpu) || (!options.gpus && (lock.abandoned || is_own_standing_lock(lock)));
    // A job that was given other GPUs cannot reach this one, so the lock is not that job's to restore.
    const bool walled_off = own_job_id() && lock.job_id != own_job_id() &&
                            std::ranges::count(result.hello.gpus, lock.gpu, &GpuInfo::uuid) == 0;
    if (!meant || walled_off) continue;
    const bool is_a_neighbours = own_job_id() && lock.job_id && lock.job_id != own_job_id() && !options.gpus;
    const bool is_ours_to_end =
        lock.until != Until::run_ends && !is_a_neighbours && (lock.uid == invoking_uid() || ::geteuid() == 0);
    if (!lock.abandoned && !is_ours_to_end) {
      result.kept.push_back(lock);
    } else if (!is_among(due, lock.gpu)) {
      due.push_back(lock.gpu);
    }
  }
  return due;
}

}  // namespace

LockResult lock_node(Supervisor& supervisor, const Options& options) {
  if (!options.settings.any())
    return {.error = Error{"there is nothing to lock",
                           "give --lock-clocks, --lock-memory-clocks, --power-limit or --vboost"}};
  const auto gpus = chosen_uuids(supervisor, options);
  LockResult result{.hello = supervisor.node().hello(), .error = error_of(gpus)};
  if (gpus) make_standing_lock(supervisor, options, *gpus, result);
  if (result.error && gpus && options.lock_optional && !result.restore_error && !supervisor.interruption()) {
    warn({"going on unlocked: " + result.error->what, result.error->next_step});
    result.error.reset();
  }
  return result;
}

RestoreResult restore_node(Supervisor& supervisor, const Options& options) {
  const bool seems_free =
      !options.gpus && survey_locks(options.state_dir).empty() && survey_holds(options.state_dir).empty();
  const bool may_lack_the_journal =
      (own_container_engine() || !in_host_pid_namespace()) && file_exists(options.socket);
  if (seems_free && !may_lack_the_journal) return {};
  const auto in_view =
      supervisor.open(options.driver_timeout).and_then([&] { return gpus_in_view(supervisor, options); });
  RestoreResult result{.hello = supervisor.node().hello(), .error = error_of(in_view)};
  if (!in_view) return seems_free ? RestoreResult{} : result;
  if (may_lack_the_journal) result.error = own_lock_outside(result.hello, options, *in_view);

  end_runs_holds(supervisor, options, *in_view, result);
  const auto due = gpus_to_restore(options, *in_view, result);
  if (const auto undone =
          due.empty() ? Result<>{} : ask_keeper(supervisor, options, Recover{.gpus = due, .standing = true});
      !undone)
    result.restore_error = undone.error();
  for (const auto& gpu : due)
    if (!is_among(result.restored, gpu)) result.restored.push_back(gpu);
  for (const auto& left : survey_locks(options.state_dir)) std::erase(result.restored, left.gpu);
  return result;
}

}  // namespace gputare
