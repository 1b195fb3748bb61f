#pragma once

#include <optional>
#include <string>

#include "node/driver/amd/clock_tables.hpp"
#include "node/driver/amd/control_files.hpp"

namespace gputare::amd {

inline constexpr const char* automatic_level = "auto";
inline constexpr const char* manual_level = "manual";
inline constexpr const char* determinism_level = "perf_determinism";

/// The present state of a card's clock controls.
struct ClockState {
  std::string level;
  std::optional<ClockRange> limits;
  /// The range within which the limits can be moved, on a Radeon that allows it.
  std::optional<ClockRange> overdrive;
};

ChangeResult<ClockState> read_clock_state(const Card& card);

/// A state to bring the clock controls to, with the writes that get there. An unset limit is not written.
struct ClockTarget {
  std::string level = automatic_level;
  std::optional<Megahertz> floor;
  std::optional<Megahertz> ceiling;
  Writes writes;
};

/// Makes the writes, and reads the level and the limits back.
ChangeResult<> reach(const Card& card, const ClockTarget& target);

}  // namespace gputare::amd
