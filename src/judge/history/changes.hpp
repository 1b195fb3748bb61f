#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "base/names.hpp"
#include "base/stats/ratio.hpp"
#include "judge/history/pieces.hpp"

namespace gputare::history {

enum class Shape { step, creep };

constexpr auto names(Shape /*tag*/) {
  return std::to_array<Named<Shape>>({{Shape::step, "step"}, {Shape::creep, "creep"}});
}

/// A lasting change of a series.
struct Shift {
  Shape shape = Shape::step;
  /// The first run that has changed, and the run by which the change is complete. For a step they are the
  /// same.
  std::size_t first = 0;
  std::size_t last = 0;
  /// For all that the noise lets one tell, `first` could be any run from `earliest` to `latest`.
  std::size_t earliest = 0;
  std::size_t latest = 0;
  /// The value after the change, over the value before it.
  RatioEstimate estimate;
};

/// The changes of at least the threshold, oldest first. `pieces` are those of `logs`.
std::vector<Shift> find_shifts(std::span<const double> logs, std::span<const Piece> pieces,
                               const Criterion& criterion);

}  // namespace gputare::history
