#pragma once

namespace gputare {

/// Whether a signal has stopped this process of our own PID namespace. False if /proc does not tell.
bool is_stopped(int pid);

}  // namespace gputare
