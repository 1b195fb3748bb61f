#pragma once

#include <cstddef>
#include <span>
#include <vector>

// Cuts a series into pieces that are each level or slope evenly. The values are logarithms, so a difference
// is a ratio.

namespace gputare::history {

/// A new level counts from this many runs on.
constexpr std::size_t shortest_piece = 3;
/// A level that is left again, in the direction that it came from, counts only from this many runs on.
constexpr std::size_t shortest_lasting_piece = 6;
/// A short history is given the benefit of this many more runs that did not stray.
constexpr double imagined_quiet_runs = 15;

struct Piece {
  /// The piece has the values from `begin` up to `end`.
  std::size_t begin = 0;
  std::size_t end = 0;
  /// The fitted value in the middle of the piece, and its change from one run to the next.
  double level = 0;
  double slope = 0;

  [[nodiscard]] std::size_t size() const { return end - begin; }
  [[nodiscard]] double middle() const { return static_cast<double>(begin + end - 1) / 2; }
  [[nodiscard]] double at(std::size_t run) const {
    return level + slope * (static_cast<double>(run) - middle());
  }
};

/// The pieces cover all of `values`, which must not be empty. Spikes and short excursions get no pieces of
/// their own. `threshold` is the smallest change that matters, and far smaller ones are not looked for.
std::vector<Piece> fit_pieces(std::span<const double> values, double threshold);

}  // namespace gputare::history
