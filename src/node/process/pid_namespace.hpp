#pragma once

#include <sys/types.h>

#include <optional>

#include "base/os/files.hpp"

namespace gputare {

/// Whether the process is in a PID namespace below this process's, as one in a container is.
bool is_contained(int pid);

/// Another process's PID namespace. Looking at other users' namespaces takes CAP_SYS_PTRACE.
class PidNamespace {
 public:
  static SystemResult<PidNamespace> of(int pid);

  /// Returns the PID that a process has in this namespace, or nothing if it is outside. A namespace that is
  /// nested in this one is inside. It is an error if /proc does not tell, as once the process has gone.
  [[nodiscard]] SystemResult<std::optional<int>> translate(int pid) const;

 private:
  PidNamespace(UniqueFd handle, std::size_t depth) : handle_(std::move(handle)), depth_(depth) {}

  /// While it is open, no other namespace can get this one's inode.
  UniqueFd handle_;
  /// How many PIDs each of its processes has, counted from our own namespace.
  std::size_t depth_;
};

}  // namespace gputare
