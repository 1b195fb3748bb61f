#pragma once

#include "node/driver/amd/card.hpp"
#include "node/driver/amd/ras.hpp"
#include "record/model/health.hpp"

namespace gputare::amd {

/// It does not wake a card that sleeps.
GpuHealth read_health(const Card& card, RasCounters& ras);

}  // namespace gputare::amd
