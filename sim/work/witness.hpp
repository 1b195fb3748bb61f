// What really befalls the stand-in benchmark, for those who grade a verdict on it.
#pragma once

#include <thread>

#include "base/os/unique_fd.hpp"
#include "sim/model/shared.hpp"

namespace gputare::sim {

/// Appends a line to `log` whenever what bears on the client with this key changes, until it
/// has left or the thread is stopped.
std::jthread witness(const SharedNode& shared, int key, UniqueFd log);

}  // namespace gputare::sim
