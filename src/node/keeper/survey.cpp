#include "node/keeper/survey.hpp"

#include <fmt/format.h>

#include "base/os/user.hpp"
#include "base/text.hpp"
#include "node/keeper/journal.hpp"
#include "node/lease/giving_way.hpp"
#include "node/process/squeue.hpp"

namespace gputare {

std::optional<Seconds> time_left(const JournalFile& file) {
  if (!file.stands || !file.entry->expires) return std::nullopt;
  return *file.entry->expires - BootClock::now().time_since_epoch();
}

std::optional<Seconds> idle_time(const JournalFile& file) {
  if (!file.stands || !file.entry->longest_idle) return std::nullopt;
  const Seconds age = std::max(unix_now() - file.entry->unix_time, Seconds{0});
  return std::min(age, time_since_use(file.state_dir(), file.gpu, file.asker()).value_or(age));
}

bool should_give_way(const JournalFile& file) {
  const auto idle = idle_time(file);
  return idle && idle >= file.entry->longest_idle && has_waiter(file.state_dir(), file.gpu);
}

bool is_abandoned(const JournalFile& file) {
  if (file.held) return false;
  if (!file.stands || time_left(file).value_or(1s) <= 0s) return true;
  if (!file.minded && file.entry->route != Route::daemon && should_give_way(file)) return true;
  return file.entry->until == Until::job_ends && job_is_over(*file.entry->job_id, file.asker());
}

std::string describe_owner(const JournalFile& file) {
  auto user = "user " + printable(user_name(file.asker()));
  if (file.stands && file.entry->until == Until::job_ends)
    return fmt::format("{}'s job {}", user, *file.entry->job_id);
  if (file.entry && !file.stands) return fmt::format("{}'s run (pid {})", user, file.entry->owner_pid);
  return user;
}

std::vector<SeenLock> survey_locks(const Path& state_dir) { return survey_locks(state_dir, {}); }

std::vector<SeenLock> survey_locks(const Path& state_dir, const LockFilter& is_wanted) {
  std::vector<SeenLock> locks;
  for (const auto& file : list_journal(state_dir)) {
    if (is_wanted && !is_wanted(file.gpu, file.entry ? file.entry->job_id : std::nullopt)) continue;
    SeenLock& lock = locks.emplace_back(SeenLock{.gpu = file.gpu,
                                                 .abandoned = is_abandoned(file),
                                                 .uid = file.asker(),
                                                 .user = user_name(file.asker())});
    if (!file.entry) continue;
    const JournalEntry& entry = *file.entry;
    // A standing lock that is only half made lasts no longer than its keeper, and nobody may adopt it.
    lock.until = file.stands ? entry.until : Until::run_ends;
    lock.pid = entry.owner_pid;
    lock.run_id = entry.run_id;
    lock.job_id = entry.job_id;
    lock.outlives_job = entry.outlives_job;
    lock.since = entry.unix_time;
    if (file.stands && entry.duration) lock.expires = entry.unix_time + *entry.duration;
    lock.requested = entry.requested.value_or(entry.settings);
    lock.settings = entry.settings;
    lock.changed_settings = entry.changed_settings;
  }
  return locks;
}

std::vector<Hold> survey_standing_locks(const Path& state_dir) {
  std::vector<Hold> holds;
  for (const auto& file : list_journal(state_dir))
    if (file.stands)
      holds.push_back({.gpu = file.gpu,
                       .uid = file.asker(),
                       .user = user_name(file.asker()),
                       .run_id = file.entry->run_id,
                       .age = std::max(unix_now() - file.entry->unix_time, Seconds{0}),
                       .idle = idle_time(file),
                       .longest_idle = file.entry->longest_idle});
  return holds;
}

}  // namespace gputare
