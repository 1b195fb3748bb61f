#pragma once

#include <optional>
#include <string_view>

#include "base/units.hpp"

namespace gputare::amd {

struct ClockRange {
  Megahertz floor;
  Megahertz ceiling;

  bool operator==(const ClockRange&) const = default;
};

/// The ends of `pp_dpm_sclk`, without deep sleep.
std::optional<ClockRange> parse_clock_levels(std::string_view text);

/// The limits in force: the ends of the section OD_SCLK of `pp_od_clk_voltage`.
std::optional<ClockRange> parse_clock_limits(std::string_view text);

}  // namespace gputare::amd
