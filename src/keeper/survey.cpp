#include "keeper/survey.hpp"

#include "keeper/journal.hpp"
#include "os/user.hpp"

namespace gputare {

std::vector<SeenLock> survey_locks(const Path& state_dir) {
  std::vector<SeenLock> locks;
  for (const auto& file : list_journal(state_dir)) {
    SeenLock& lock = locks.emplace_back(
        SeenLock{.gpu = file.gpu, .abandoned = !file.held, .uid = file.uid, .user = user_name(file.uid)});
    if (!file.entry) continue;
    lock.pid = file.entry->owner_pid;
    lock.run_id = file.entry->run_id;
    lock.since = file.entry->unix_time;
    lock.requested = lock.settings = file.entry->settings;
  }
  return locks;
}

}  // namespace gputare
