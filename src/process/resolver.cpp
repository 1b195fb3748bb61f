#include "process/resolver.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "process/procfs.hpp"

namespace gputare {
namespace {

// With hidepid, /proc leaves out other users' processes, but a null signal still finds them.
bool exists_unseen(const Path& procfs, int pid) {
  return procfs == "/proc" && pid > 0 && (::kill(pid, 0) == 0 || errno == EPERM);
}

bool holds_device(int pid, Vendor vendor) {
  const Path folder = Path{"/proc"} / std::to_string(pid) / "fd";
  const auto descriptors = list_folder(folder);
  return descriptors && std::ranges::any_of(*descriptors, [&](const std::string& descriptor) {
           const auto target = read_link(folder / descriptor);
           if (!target) return false;
           return vendor == Vendor::amd ? target->ends_with("/dev/kfd")
                                        : target->find("/dev/nvidia") != std::string::npos;
         });
}

}  // namespace

void ProcessResolver::resolve(std::vector<GpuProcess>& processes) {
  std::map<int, ProcessFacts> still_listed;
  for (auto& process : processes) {
    if (driver_pids_are_foreign_ && !process.pid_is_local) {
      process.lookup = Lookup::other_namespace;  // Here that number is nobody, or somebody else.
      continue;
    }
    look_up(process);
    if (process.facts) still_listed[process.driver_pid] = *process.facts;
  }
  known_ = std::move(still_listed);
}

void ProcessResolver::look_up(GpuProcess& process) const {
  if (const auto known = known_.find(process.driver_pid); known != known_.end())
    process.facts = known->second;
  auto stat = process.facts ? read_stat(procfs_, process.facts->id.pid) : std::nullopt;
  const bool pid_reused = stat && stat->id != process.facts->id;
  if (!process.facts || pid_reused) {
    process.facts = read_facts(procfs_, process.driver_pid);
    stat = process.facts ? read_stat(procfs_, process.facts->id.pid) : std::nullopt;
  }
  if (!process.facts) {
    process.lookup = exists_unseen(procfs_, process.driver_pid) ? Lookup::hidden : Lookup::exited;
    return;
  }
  const bool alive = stat ? !stat->dead : file_exists(procfs_ / std::to_string(process.facts->id.pid));
  process.lookup = alive ? Lookup::found : Lookup::exited;
}

int count_device_holders(int lead_pid, Vendor vendor) {
  const auto ours = descendants(lead_pid, [](const ProcessId& child) { return child.pid != ::getpid(); });
  return static_cast<int>(
      std::ranges::count_if(ours, [&](const ProcessId& id) { return holds_device(id.pid, vendor); }));
}

}  // namespace gputare
