#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "base/units.hpp"
#include "record/model/process.hpp"

namespace gputare {

struct ProcessStat {
  ProcessId id;
  std::string name;
  int parent = 0;
  /// Whether it is a zombie with no thread left.
  bool dead = false;
  /// Whether a signal has stopped it.
  bool stopped = false;
  /// The process's own CPU time, and that of the children that it has waited for.
  Seconds cpu_time{0};
};

/// Parses the text of /proc/PID/stat.
std::optional<ProcessStat> parse_stat(std::string_view text);
std::optional<ProcessStat> read_stat(const Path& procfs, int pid);

/// The process and its ancestors, as far as /proc shows them.
std::vector<ProcessStat> read_lineage(const Path& procfs, int pid);
/// Every living process, in no order.
std::vector<ProcessStat> read_all_stats(const Path& procfs);

/// The real uid.
std::optional<unsigned> read_uid(const Path& procfs, int pid);
/// The command line, with blanks between the words, and cut to a few hundred bytes.
std::string read_command(const Path& procfs, int pid);
std::vector<std::string> read_arguments(const Path& procfs, int pid);

/// The variables that a process was started with. Only root can read another user's.
class Environment {
 public:
  Environment(const Path& procfs, int pid);

  /// Returns nothing for an empty variable. A long value is cut.
  [[nodiscard]] std::optional<std::string> get(std::string_view name) const;

 private:
  std::string text_;
};

/// Reads what /proc knows of a process. `id` may be a thread's. Returns nothing if /proc has no folder for
/// it.
std::optional<ProcessFacts> read_facts(const Path& procfs, int id);

/// Identifies a process of our own PID namespace. Its start time is 0 where /proc does not tell.
ProcessId identify(int pid);

/// This process, then its ancestors.
std::vector<ProcessId> own_lineage();

/// The living descendants of a process of our own PID namespace, parents first, but for those that `wanted`
/// turns down and all below them.
std::vector<ProcessId> descendants(int pid, const std::function<bool(const ProcessId&)>& wanted);

/// The PID that the kernel gave out last. It counts up, and wraps around.
std::optional<int> latest_pid(const Path& procfs);

bool in_host_pid_namespace();

/// Whether a signal has stopped this process of our own PID namespace. False if /proc does not tell.
bool is_stopped(int pid);

/// The CUDA managed memory that a process has allocated, wherever its pages are now. Each allocation is a
/// mapping of /dev/nvidia-uvm. What cannot be read is not counted.
Bytes mapped_managed_memory(const Path& procfs, int pid);

}  // namespace gputare
