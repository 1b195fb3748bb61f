#include "keeper/abandonment.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "keeper/job_state.hpp"
#include "os/user.hpp"

namespace gputare {

std::optional<Seconds> time_left(const JournalFile& file) {
  if (!file.stands || !file.entry->expires) return std::nullopt;
  return *file.entry->expires - BootClock::now().time_since_epoch();
}

bool is_abandoned(const JournalFile& file) {
  if (file.held) return false;
  if (!file.stands || time_left(file).value_or(1s) <= 0s) return true;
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
