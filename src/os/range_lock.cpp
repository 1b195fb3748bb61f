#include "os/range_lock.hpp"

#include <fcntl.h>

namespace gputare {
namespace {

struct flock lock_request(short type, ByteRange range) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = range.start, .l_len = range.length};
}

}  // namespace

bool lock_range(const UniqueFd& file, ByteRange range) {
  auto request = lock_request(F_WRLCK, range);
  return ::fcntl(file.get(), F_OFD_SETLK, &request) == 0;
}

void unlock_range(const UniqueFd& file, ByteRange range) {
  auto request = lock_request(F_UNLCK, range);
  ::fcntl(file.get(), F_OFD_SETLK, &request);
}

bool is_range_locked(const UniqueFd& file, ByteRange range) {
  auto request = lock_request(F_RDLCK, range);
  return ::fcntl(file.get(), F_OFD_GETLK, &request) == 0 && request.l_type != F_UNLCK;
}

}  // namespace gputare
