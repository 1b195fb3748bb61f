#include "node/process/pid_namespace.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <cerrno>
#include <vector>

#include "base/text.hpp"

namespace gputare {
namespace {

/// The process's PID in each namespace, from ours down to its own. It is empty if the process has gone.
std::vector<int> pids_by_depth(int pid) {
  const auto status = read_file(fmt::format("/proc/{}/status", pid), std::size_t{1} << 20U).value_or("");
  std::vector<int> pids;
  for (const auto word : split(find_value(status, "NSpid", ':').value_or(""), '\t'))
    if (const auto number = parse_integer<int>(word); number > 0) pids.push_back(*number);
  return pids;
}

UniqueFd open_pid_namespace(int pid) {
  return UniqueFd{::open(fmt::format("/proc/{}/ns/pid", pid).c_str(), O_RDONLY | O_CLOEXEC)};
}

}  // namespace

bool is_contained(int pid) { return pids_by_depth(pid).size() > 1; }

SystemResult<PidNamespace> PidNamespace::of(int pid) {
  const std::size_t depth = pids_by_depth(pid).size();
  if (depth == 0) return tl::make_unexpected(SystemError{ESRCH});
  UniqueFd handle = open_pid_namespace(pid);
  if (!handle) return last_error();
  return PidNamespace{std::move(handle), depth};
}

SystemResult<std::optional<int>> PidNamespace::translate(int pid) const {
  const auto pids = pids_by_depth(pid);
  if (pids.empty()) return tl::make_unexpected(SystemError{ESRCH});
  if (pids.size() < depth_) return std::nullopt;
  UniqueFd theirs = open_pid_namespace(pid);
  for (std::size_t depth = pids.size(); theirs && depth > depth_; --depth)
    theirs = UniqueFd{::ioctl(theirs.get(), NS_GET_PARENT)};
  struct stat their_inode{};
  struct stat our_inode{};
  if (!theirs || ::fstat(theirs.get(), &their_inode) != 0 || ::fstat(handle_.get(), &our_inode) != 0)
    return last_error();
  if (their_inode.st_ino != our_inode.st_ino) return std::nullopt;
  return pids[depth_ - 1];
}

}  // namespace gputare
