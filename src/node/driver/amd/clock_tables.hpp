#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "base/reading.hpp"
#include "base/units.hpp"

namespace gputare::amd {

struct ClockRange {
  Megahertz floor;
  Megahertz ceiling;

  bool operator==(const ClockRange&) const = default;
};

/// The lowest and highest clock in `pp_dpm_sclk`, without deep sleep.
std::optional<ClockRange> parse_clock_levels(std::string_view text);

/// The level of `pp_dpm_sclk` or `pp_dpm_mclk` that has the star. Some cards mark none.
Reading<Megahertz> parse_current_level(std::string_view text);

/// The limits in force: the ends of the section OD_SCLK or GFXCLK of `pp_od_clk_voltage`.
std::optional<ClockRange> parse_clock_limits(std::string_view text);

/// What a Radeon's limits may be set to. Returns nothing unless OD_SCLK is a floor and a ceiling: before RDNA
/// it is a curve with voltages, and RDNA4 has only an offset.
std::optional<ClockRange> parse_overdrive_range(std::string_view text);

/// The clocks of `pp_dpm_mclk`, each with the number that selects it.
std::map<Megahertz, unsigned> parse_numbered_levels(std::string_view text);

}  // namespace gputare::amd
