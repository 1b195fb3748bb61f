#pragma once

#include <optional>
#include <string>

#include "node/driver/amd/clock_tables.hpp"
#include "node/driver/amd/control_files.hpp"

namespace gputare::amd {

inline constexpr const char* automatic_level = "auto";
inline constexpr const char* manual_level = "manual";
inline constexpr const char* determinism_level = "perf_determinism";

/// A card's clock controls as they read.
struct ClockState {
  std::string level;
  std::optional<ClockRange> limits;
  /// Set if it is a Radeon whose limits can be moved.
  std::optional<ClockRange> overdrive;
};

ChangeResult<ClockState> read_clock_state(const Card& card);

/// What to make of the clock controls. What is not set is not written.
struct ClockTarget {
  std::string level = automatic_level;
  std::optional<Megahertz> floor;
  std::optional<Megahertz> ceiling;
  Writes writes;
};

/// Makes the writes, and reads the level and the limits back.
ChangeResult<> reach(const Card& card, const ClockTarget& target);

}  // namespace gputare::amd
