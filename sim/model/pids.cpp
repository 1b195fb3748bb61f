#include "sim/model/pids.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace gputare::sim {
namespace {

struct flock byte_lock(int client_key) {
  struct flock lock{};
  lock.l_type = F_WRLCK;
  lock.l_whence = SEEK_SET;
  lock.l_start = client_key;
  lock.l_len = 1;
  return lock;
}

}  // namespace

std::uint64_t own_pid_namespace() {
  struct stat status{};
  return ::stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

bool publish_pid(int pid_file, int client_key) {
  struct flock lock = byte_lock(client_key);
  return ::fcntl(pid_file, F_SETLK, &lock) == 0;
}

std::optional<int> visible_pid(const Folder& folder, const Node& node, const Client& client) {
  if (own_pid_namespace() == node.pid_namespace) return client.pid;
  const int fd = ::open(folder.pids().c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return std::nullopt;
  struct flock lock = byte_lock(client.key);
  const bool held = ::fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  ::close(fd);
  if (!held || lock.l_pid <= 0) return std::nullopt;
  return lock.l_pid;
}

}  // namespace gputare::sim
