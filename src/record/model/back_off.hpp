#pragma once

#include <algorithm>

#include "base/time.hpp"

namespace gputare {

/// Process lists take NVIDIA's global lock, which a benchmark needs too, so they are read less often than
/// counters.
constexpr Seconds list_interval = 500ms;

constexpr Seconds longest_back_off = 1s;

/// The least period of a driver call that costs this much. The agent gives it a tenth of the time at most,
/// and the verdict takes that for no gap.
constexpr Seconds back_off(Seconds cost) { return std::min(cost * 10, longest_back_off); }

}  // namespace gputare
