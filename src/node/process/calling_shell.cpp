#include "node/process/calling_shell.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "node/process/procfs.hpp"

namespace gputare {
namespace {

constexpr auto wrappers_that_fork =
    std::to_array<std::string_view>({"sudo", "doas", "timeout", "time", "flock", "strace", "xargs"});

Path descriptors_of(int pid) { return Path{"/proc"} / std::to_string(pid) / "fd"; }

// The subshell of a $(...) is a copy of its parent, which reads its output. In a pipeline the parent holds
// neither end.
bool is_command_substitution(const ProcessStat& process) {
  if (read_arguments("/proc", process.id.pid) != read_arguments("/proc", process.parent)) return false;
  const auto output = read_link(descriptors_of(process.id.pid) / "1").value_or("");
  const Path parents = descriptors_of(process.parent);
  if (!output.starts_with("pipe:") || read_link(parents / "1") == output) return false;
  return std::ranges::any_of(list_folder(parents).value_or(std::vector<std::string>{}),
                             [&](const std::string& fd) { return read_link(parents / fd) == output; });
}

}  // namespace

int calling_shell() {
  for (const auto& process : read_lineage("/proc", ::getppid()))
    if (std::ranges::count(wrappers_that_fork, process.name) == 0 && !is_command_substitution(process))
      return process.id.pid;
  return ::getppid();
}

}  // namespace gputare
