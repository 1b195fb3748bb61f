#pragma once

#include <span>

#include "session/client/supervisor.hpp"

namespace gputare {

inline constexpr Seconds time_for_a_process_to_end = 5s;

/// By its start time too: the PID may have been given out again, or be another namespace's.
bool is_living(const ProcessId& process);

/// SIGTERM, then SIGKILL. After each it waits until they have gone, but no longer than `patience`.
void end_processes(Supervisor& supervisor, std::span<const ProcessId> processes, Seconds patience);

}  // namespace gputare
