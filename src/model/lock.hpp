#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"
#include "model/gpu.hpp"

namespace gputare {

/// All that a driver needs to put a GPU's clock back. It holds typed values, never commands or paths.
struct ClockUndo {
  // AMD only. NVIDIA has no getter for locked clocks, so there the undo is a reset.
  std::optional<std::string> performance_level;
  std::optional<Megahertz> floor;
  std::optional<Megahertz> ceiling;
};

/// A clock lock that has been checked against the GPU and not yet made.
struct ClockPlan {
  /// The supported clock nearest to the one asked for.
  Megahertz clock{0};
  ClockUndo undo;
  /// The `Setting`s that the lock moves, so that they are not taken for someone else's.
  std::vector<std::string> changed_settings;
  /// The command that undoes it by hand.
  std::string mend;
};

/// A lock that gputare has made.
struct AppliedLock {
  std::string gpu;
  Megahertz requested{0};
  Megahertz clock{0};
  std::vector<std::string> changed_settings;
  std::string mend;
};

}  // namespace gputare
