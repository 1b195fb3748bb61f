#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/process.hpp"
#include "os/files.hpp"

namespace gputare {

struct ProcessStat {
  ProcessId id;
  std::string name;
  int parent = 0;
  /// A zombie with no thread left.
  bool dead = false;
  /// Its own, and that of the children that it has waited for.
  Seconds cpu_time{0};
};

/// The text of /proc/PID/stat.
std::optional<ProcessStat> parse_stat(std::string_view text);
std::optional<ProcessStat> read_stat(const Path& procfs, int pid);

/// `id` may be a thread's. Nothing if /proc has no folder for it.
std::optional<ProcessFacts> read_facts(const Path& procfs, int id);

/// A process of our own PID namespace. Its start time is 0 where /proc does not tell.
ProcessId identify(int pid);

/// This process, then its ancestors.
std::vector<ProcessId> own_lineage();

/// The living descendants of a process of our own PID namespace, parents first, but for those below a child
/// that `wanted_child` turns down.
std::vector<ProcessId> descendants(int pid, const std::function<bool(const ProcessId&)>& wanted_child);

/// The PID that the kernel gave out last. It counts up, and wraps around.
std::optional<int> latest_pid(const Path& procfs);

bool in_host_pid_namespace();

}  // namespace gputare
