#include "session/client/ending.hpp"

#include <algorithm>
#include <csignal>

#include "node/process/procfs.hpp"

namespace gputare {

bool is_living(const ProcessId& process) {
  const auto stat = read_stat("/proc", process.pid);
  return stat && !stat->dead && identify(process.pid) == process;
}

void end_processes(Supervisor& supervisor, std::span<const ProcessId> processes, Seconds patience) {
  for (const int signal : {SIGTERM, SIGKILL}) {
    for (const auto& process : processes)
      if (is_living(process) && ::kill(process.pid, signal) == 0) ::kill(process.pid, SIGCONT);
    const Time deadline = after(BootClock::now(), patience);
    while (std::ranges::any_of(processes, is_living) && BootClock::now() < deadline)
      supervisor.poll(after(BootClock::now(), 10ms));
  }
}

}  // namespace gputare
