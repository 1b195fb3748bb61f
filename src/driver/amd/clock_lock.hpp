#pragma once

#include "driver/amd/card.hpp"
#include "driver/amd/models.hpp"
#include "driver/driver.hpp"

// Determinism mode of MI2xx and MI3xx. It is only a ceiling: power, heat and rest still lower the clock.

namespace gputare::amd {

Result<SettingsPlan> plan_ceiling(const Card& card, const Model& model, const Reading<Megahertz>& top_clock,
                                  Megahertz clock);

ChangeResult<> set_ceiling(const Card& card, Megahertz clock);

Result<> restore_ceiling(const Card& card, const SettingsUndo& undo);

}  // namespace gputare::amd
