#include "node/lease/lease_files.hpp"

#include <fcntl.h>

#include <cerrno>

namespace gputare {

// Read-only, and without O_CREAT, which protected_regular refuses on another user's file. It is never
// removed, since two runs could then hold two files of one name.
SystemResult<UniqueFd> open_lease_file(const Path& path) {
  constexpr int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  UniqueFd file{::open(path.c_str(), flags)};
  if (!file && errno == ENOENT) {
    const mode_t mask = ::umask(0);
    file = UniqueFd{::open(path.c_str(), flags | O_CREAT | O_EXCL, 0444)};
    const bool lost_the_race = !file && errno == EEXIST;
    ::umask(mask);
    if (lost_the_race) file = UniqueFd{::open(path.c_str(), flags)};
  }
  if (!file) return last_error();
  return file;
}

Seconds time_since_touch(const struct stat& status) {
  return std::chrono::abs(unix_now() - std::chrono::seconds{status.st_mtim.tv_sec} -
                          std::chrono::nanoseconds{status.st_mtim.tv_nsec});
}

}  // namespace gputare
