#include "node/keeper/survey.hpp"

#include "base/os/user.hpp"
#include "node/keeper/abandonment.hpp"
#include "node/keeper/journal.hpp"

namespace gputare {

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
