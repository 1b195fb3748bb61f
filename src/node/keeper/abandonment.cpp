#include "node/keeper/abandonment.hpp"

#include <fmt/format.h>

#include "base/os/user.hpp"
#include "base/text.hpp"
#include "node/keeper/job_state.hpp"
#include "node/lease/giving_way.hpp"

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

}  // namespace gputare
