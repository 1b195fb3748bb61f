#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "base/stats/ratio.hpp"
#include "judge/history/pieces.hpp"

namespace gputare::history {

/// The newest run is held against this many runs at most.
constexpr std::size_t recent_runs = 30;

/// The newest run of a series, held against the runs before it.
struct Newest {
  /// The value that the earlier runs lead one to expect, and how many runs that rests on.
  double expected = 0;
  std::size_t runs = 0;
  RatioEstimate estimate;
  /// How far each of the last runs is worse than expected, the newest last, in units of the others' noise.
  std::vector<double> strays;
  /// The runs from this one on share the newest's level.
  std::size_t past_end = 0;
  /// How often so many runs in a row would stray this way by chance, to judge by this series' earlier runs.
  double chance = 1;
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

  /// Whether more than `share` of the runs, and two at least, had a stray like this one in some series.
  [[nodiscard]] bool are_common(double stray, double share);

 private:
  std::map<std::size_t, std::vector<double>> strays_by_run_;
  bool is_sorted_ = false;
};

}  // namespace gputare::history
