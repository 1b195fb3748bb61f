#pragma once

#include <string>
#include <vector>

#include "record/model/hold.hpp"
#include "session/client/supervisor.hpp"

namespace gputare {

/// How long a holder that is told to give way may take to hear of it, and to restore.
constexpr Seconds time_for_a_hold_to_end = 5s;

/// Every standing lock, and every run's lease, oldest first. It needs no privilege, and never waits.
std::vector<Hold> survey_holds(const Path& state_dir);

/// Whether one of these GPUs has a hold that would give way to a waiter.
bool has_forgotten_hold(const Path& state_dir, const std::vector<std::string>& gpus);

/// Tells these runs to give up their GPUs and settings, and waits until they have. No process is ended.
Result<> end_holds(Supervisor& supervisor, const Options& options, const std::vector<Hold>& holds);

}  // namespace gputare
