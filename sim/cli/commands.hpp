// Each command takes the words from its own name on, and returns the exit status.
#pragma once

#include <span>

#include "base/result.hpp"

namespace gputare::sim {

using Words = std::span<char*>;

inline constexpr int exit_work_failed = 1;
inline constexpr int exit_error = 125;

/// Returns only if the command could not be executed. `words` ends before a null pointer.
int launch_command(Words words);
int list_command(Words words);
int work_command(Words words);
int inject_command(Words words);
int state_command(Words words);
int smi_command(Words words);

/// Prints `error` and returns `status`.
int report(const Error& error, int status = exit_error);

}  // namespace gputare::sim
