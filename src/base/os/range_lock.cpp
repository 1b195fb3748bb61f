#include "base/os/range_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>

namespace gputare {
namespace {

struct flock lock_request(short type, ByteRange range) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = range.start, .l_len = range.length};
}

// Older gVisor lacks these locks. A flock lasts just as long, but a file has only one, so it stands in only
// for a range that starts at 0.
bool takes_a_flock_instead(ByteRange range) { return errno == EINVAL && range.start == 0; }

}  // namespace

bool lock_range(const UniqueFd& file, ByteRange range) {
  auto request = lock_request(F_WRLCK, range);
  return ::fcntl(file.get(), F_OFD_SETLK, &request) == 0 ||
         (takes_a_flock_instead(range) && ::flock(file.get(), LOCK_EX | LOCK_NB) == 0);
}

void unlock_range(const UniqueFd& file, ByteRange range) {
  auto request = lock_request(F_UNLCK, range);
  if (::fcntl(file.get(), F_OFD_SETLK, &request) != 0 && takes_a_flock_instead(range))
    ::flock(file.get(), LOCK_UN);
}

bool is_range_locked(const UniqueFd& file, ByteRange range) {
  auto request = lock_request(F_RDLCK, range);
  if (::fcntl(file.get(), F_OFD_GETLK, &request) == 0) return request.l_type != F_UNLCK;
  if (!takes_a_flock_instead(range)) return false;
  if (::flock(file.get(), LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  ::flock(file.get(), LOCK_UN);
  return false;
}

}  // namespace gputare
