#pragma once

#include <map>
#include <string>
#include <vector>

#include "session/client/supervisor.hpp"

namespace gputare {

/// Has these GPUs' samples carry the profiling counters `fields` from now on, and no others.
Result<> start_profiling(Supervisor& supervisor, const Options& options, Profile wanted);

/// Every counter of these GPUs, over a short while. By UUID.
std::map<std::string, Profiled> profile_once(Supervisor& supervisor, const Options& options,
                                             const std::vector<std::string>& gpus);

}  // namespace gputare
