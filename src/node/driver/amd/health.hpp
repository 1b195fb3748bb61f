#pragma once

#include "node/driver/amd/card.hpp"
#include "node/driver/amd/ras.hpp"
#include "record/model/health.hpp"

namespace gputare::amd {

/// Reads a card's health, without waking a card that sleeps.
GpuHealth read_health(const Card& card, RasCounters& ras);

}  // namespace gputare::amd
