#pragma once

#include <optional>
#include <span>

#include "commands/sweep/trial.hpp"

namespace gputare::sweep {

/// Where the search for the highest clock that holds stands. It is a function of the trials so far, so a
/// stored search gives its answer again.
struct Search {
  enum class State {
    going_on,
    found,
    none_holds,
    unverified,  // the command did not keep a GPU busy for long enough to tell
  };

  State state = State::going_on;
  /// The answer, or the clock to try next. It is empty at the start, which is at the highest clock.
  std::optional<Megahertz> clock;
};

/// Takes the search one step further. `step` is the widest gap between two of the GPUs' clocks. A clock is
/// the answer once it has held in `confirmations` runs, and neither it nor a lower clock has failed in any.
Search search_after(std::span<const PointRun> trials, Megahertz step, int confirmations);

}  // namespace gputare::sweep
