#pragma once

#include "driver/amd/card.hpp"
#include "driver/amd/ras.hpp"
#include "model/health.hpp"

namespace gputare::amd {

/// It does not wake a card that sleeps.
GpuHealth read_health(const Card& card, RasCounters& ras);

}  // namespace gputare::amd
