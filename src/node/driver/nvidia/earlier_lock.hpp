#pragma once

#include <optional>
#include <utility>

#include "node/driver/nvidia/gpu.hpp"
#include "record/model/lock.hpp"

namespace gputare::nvidia {

/// What the idle GPU's readings say of a lock on its clock, with that clock where they show it. A lock that
/// is made up would slow every later job, so any other explanation of the readings counts as doubt.
std::pair<EarlierLock, std::optional<Megahertz>> find_earlier_lock(Gpu& gpu, const GpuInfo& info);

}  // namespace gputare::nvidia
