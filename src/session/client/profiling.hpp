#pragma once

#include <map>
#include <string>
#include <vector>

#include "session/client/supervisor.hpp"

namespace gputare {

/// Makes these GPUs' samples carry the wanted profiling counters from now on, and no others.
Result<> start_profiling(Supervisor& supervisor, const Options& options, Profile wanted);

/// Reads every counter of these GPUs over a short while, and returns the values by UUID.
std::map<std::string, Profiled> profile_once(Supervisor& supervisor, const Options& options,
                                             const std::vector<std::string>& gpus);

}  // namespace gputare
