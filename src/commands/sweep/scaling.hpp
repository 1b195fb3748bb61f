#pragma once

#include <optional>
#include <span>

#include "base/units.hpp"

namespace gputare::sweep {

/// A time, or one over a rate, and the clock that was really held.
struct Cost {
  Megahertz clock;
  double cost;
};

/// cost = fixed + scaled × at / clock
struct Scaling {
  /// The highest clock that was held.
  Megahertz at{0};
  double fixed = 0;
  double scaled = 0;
  /// The share of `scaled` in the whole cost at that clock: 1% more clock takes this many percent off.
  double share = 0;
  double share_low = 0;
  double share_high = 0;

  [[nodiscard]] double cost_at(Megahertz clock) const { return fixed + scaled * (at / clock); }
};

/// Fits by least squares, for noise that grows with the cost. Gives nothing with fewer than three runs, with
/// clocks that lie within 5% of each other, or with a cost that is not positive.
std::optional<Scaling> fit_scaling(std::span<const Cost> runs, Ratio confidence);

}  // namespace gputare::sweep
