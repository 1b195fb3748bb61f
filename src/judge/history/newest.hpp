#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "base/stats/ratio.hpp"
#include "judge/history/pieces.hpp"

namespace gputare::history {

/// The newest run of a series, held against the runs before it.
struct Newest {
  /// The value that the earlier runs lead one to expect, and how many runs that rests on.
  double expected = 0;
  std::size_t runs = 0;
  RatioEstimate estimate;
  /// How far the newest run is worse than expected, as a multiple of what nine in ten runs stay within.
  double stray = 0;
  /// The same for the last runs before `past_end`. The runs from there on share the newest's level.
  std::vector<double> earlier_strays;
  std::size_t past_end = 0;
  /// Whether those are enough to make a change of their own.
  bool is_confirmed = false;
};

/// `pieces` are those of `logs`, which needs two values at least.
Newest hold_against_past(std::span<const double> logs, std::span<const Piece> pieces,
                         const Criterion& criterion);

/// How far the series of a history have strayed in its earlier runs, only to come back. Real noise has far
/// longer tails than a t-test assumes, and among many series some series is out in one nearly every night.
/// This is Westfall and Young's correction, with the history's own runs in place of permutations.
class Precedents {
 public:
  void add(std::size_t run, double stray);

  /// Whether more than `share` of the runs, and three at least, had a stray like this one in some series.
  [[nodiscard]] bool are_common(double stray, double share);

 private:
  std::map<std::size_t, std::vector<double>> strays_by_run_;
  bool is_sorted_ = false;
};

}  // namespace gputare::history
