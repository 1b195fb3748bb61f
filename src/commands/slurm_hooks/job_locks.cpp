#include "commands/slurm_hooks/job_locks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "node/keeper/survey.hpp"
#include "output/locks.hpp"
#include "session/lock/run_lock.hpp"

namespace gputare::hooks {
namespace {

bool is_held(const SeenLock& lock) { return !lock.abandoned && lock.until == Until::run_ends; }

std::string origin_of(const SeenLock& lock) {
  return fmt::format("the lock{} of user {}{}", lock.settings.any() ? " at " + to_text(lock.settings) : "",
                     lock.user, lock.job_id ? "'s job " + *lock.job_id : "");
}

}  // namespace

void JobLocks::survey() {
  locks_ = survey_locks(context_.options.state_dir, [&](const std::string& gpu, const auto& job_id) {
    return job_id == context_.job.id || std::ranges::count(gpus_, gpu) > 0;
  });
}

bool JobLocks::is_on_our_gpus(const SeenLock& lock) const { return std::ranges::count(gpus_, lock.gpu) > 0; }

// Another user's entry may name the job too, and must not be able to drain the node through it.
bool JobLocks::is_the_jobs(const SeenLock& lock) const {
  const Job& job = context_.job;
  if (context_.hook != Hook::epilog || !lock.job_id) return false;
  if (lock.uid != 0 && lock.uid != job.uid.value_or(lock.uid)) return false;
  return lock.job_id == job.id || (lock.job_id == job.leader_id && is_on_our_gpus(lock));
}

bool JobLocks::is_due(const SeenLock& lock) const {
  return is_the_jobs(lock) ? !is_held(lock) : lock.abandoned && is_on_our_gpus(lock);
}

bool JobLocks::job_has_any() const {
  return std::ranges::any_of(locks_, [&](const SeenLock& lock) { return is_the_jobs(lock); });
}

std::vector<SeenLock> JobLocks::held() const {
  auto held = locks_;
  std::erase_if(held, [&](const SeenLock& lock) { return !is_the_jobs(lock) || !is_held(lock); });
  return held;
}

Result<> JobLocks::ask_to_undo(const std::vector<SeenLock>& due) const {
  Recover left;
  Recover leaders{.standing = true};
  for (const auto& lock : due) {
    if (is_the_jobs(lock) && lock.job_id == context_.job.id) {
      left.job_id = lock.job_id;
    } else {
      (lock.abandoned ? left : leaders).gpus.push_back(lock.gpu);
    }
  }
  Supervisor& supervisor = context_.supervisor;
  // A driver that crashed the agent during a read may still accept a setting.
  Result<> outcome = supervisor.agent_loss() ? supervisor.replace_agent() : Result<>{};
  for (const Recover& request : {left, leaders}) {
    if (request.gpus.empty() && !request.job_id) continue;
    const auto done = supervisor.ask(request, context_.time_left(), Supervisor::Interruptible::no);
    if (outcome) outcome = done;
  }
  return outcome;
}

void JobLocks::restore_due() {
  std::vector<SeenLock> due;
  for (const auto& lock : locks_)
    if (is_due(lock) && tried_.emplace(lock.gpu, lock.run_id).second) due.push_back(lock);
  if (due.empty()) return;
  const auto asked = ask_to_undo(due);
  survey();
  for (const auto& lock : due) {
    const bool remains = std::ranges::any_of(
        locks_, [&](const SeenLock& now) { return now.gpu == lock.gpu && now.run_id == lock.run_id; });
    if (!remains) {
      context_.progress.add(std::nullopt, {"undid " + origin_of(lock)}, lock.gpu);
      continue;
    }
    context_.progress.add(HookCondition::restore_failed,
                          {origin_of(lock) + " remains" + (asked ? "" : ": " + asked.error().what),
                           "run as root: " + restore_command(context_.options)},
                          lock.gpu);
  }
}

void JobLocks::name_the_rest() const {
  for (const auto& lock : locks_) {
    if (is_the_jobs(lock) && is_held(lock)) {
      context_.progress.add(
          HookCondition::restore_failed,
          {fmt::format("{} remains: its run (pid {}) has not ended", origin_of(lock), lock.pid),
           "end that process, as --kill does; then run " + restore_command(context_.options)},
          lock.gpu);
    } else if (is_on_our_gpus(lock) && !is_due(lock)) {
      // A job that still runs may share the GPU, and its own epilog ends the lock.
      context_.progress.add(lock.job_id ? std::nullopt : std::optional{HookCondition::locked},
                            {describe(lock)}, lock.gpu);
    }
  }
}

}  // namespace gputare::hooks
