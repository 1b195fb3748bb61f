#include "judge/history/newest.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/stats/statistics.hpp"

namespace gputare::history {
namespace {

/// A series' habit of straying is judged by this many runs.
constexpr std::size_t remembered_runs = 100;

/// Divides each distance by the root mean square of all the others. Spikes count in that, so a series that
/// often has them strays little, and does not hide a change of a quiet one. No run is treated differently
/// from the others, which is what makes earlier strays a fair measure of the newest.
std::vector<double> strays_of(std::vector<double> distances, const Criterion& criterion) {
  const double squares = std::inner_product(distances.begin(), distances.end(), distances.begin(), 0.0);
  const double others = static_cast<double>(distances.size()) - 1;
  const double least = std::max(criterion.threshold / 8, 1e-6);
  for (double& distance : distances) {
    const double noise = std::sqrt(std::max(squares - distance * distance, 0.0) / others);
    distance /= std::max(noise, least) * (criterion.higher_is_better ? -1 : 1);
  }
  return distances;
}

/// Fisher's exact test, as for a cut between pieces: a run strays if it is more than half of `step` out.
double chance_of_strays(std::span<const double> earlier, std::span<const double> later, double step) {
  const auto strays = [&](double distance) { return step != 0 && distance / step > 0.5; };
  const auto strayed = static_cast<double>(std::ranges::count_if(earlier, strays));
  const double runs = static_cast<double>(earlier.size()) + imagined_quiet_runs;
  double chance = 1;
  for (double nth = 1; const double distance : later)
    if (strays(distance)) {
      chance *= (strayed + nth) / (runs + nth);
      ++nth;
    }
  return chance;
}

/// Holds the last of `logs` against the runs before `end`, which lies in the last of `pieces` or just after
/// it.
Newest hold_against(std::span<const double> logs, std::size_t end, std::span<const Piece> pieces,
                    const Criterion& criterion) {
  const Piece& present = pieces.back();
  Newest newest{.past_end = end};
  const std::size_t first = end - std::min(end, remembered_runs);
  std::vector<double> distances;
  for (const Piece& piece : pieces)
    for (std::size_t run = std::max(piece.begin, first); run < std::min(piece.end, end); ++run)
      distances.push_back(logs[run] - piece.at(run));
  const auto recent = std::span{distances}.last(std::min(distances.size(), recent_runs));
  const Moments own = moments_without_spikes(recent.last(std::min(recent.size(), end - present.begin)));

  const double level = present.at(end - 1) + own.mean;
  const double step = logs.back() - level;
  newest.expected = std::exp(level);
  newest.runs = static_cast<std::size_t>(own.count);
  newest.estimate = single_run_estimate(step, own.count, moments_without_spikes(recent));

  std::vector<double> later;
  for (const double value : logs.subspan(end)) later.push_back(value - level);
  if (later.size() > 1) newest.chance = chance_of_strays(distances, later, median_of(later));
  distances.insert(distances.end(), later.begin(), later.end());
  newest.strays = strays_of(std::move(distances), criterion);
  return newest;
}

/// Where the newest run lies at the level of the few runs before it, they all speak for that level.
void confirm(Newest& newest, double value, const Piece& level) {
  constexpr double errors_of_another_level = 3;
  RatioEstimate& estimate = newest.estimate;
  if (std::abs(value - level.level) > errors_of_another_level * estimate.standard_error) return;
  const double of_the_past = 1 / static_cast<double>(newest.runs);
  estimate.log_ratio += level.level - value;
  estimate.standard_error *=
      std::sqrt((1 / static_cast<double>(level.size()) + of_the_past) / (1 + of_the_past));
}

}  // namespace

Newest hold_against_past(std::span<const double> logs, std::span<const Piece> pieces,
                         const Criterion& criterion) {
  // A regression keeps failing until it has lasted, so that it is not missed over a weekend.
  if (const Piece& last = pieces.back(); pieces.size() > 1 && last.size() < shortest_lasting_piece) {
    const bool rose = last.level > pieces[pieces.size() - 2].at(last.begin);
    if (rose != criterion.higher_is_better || last.size() == 1) {
      Newest newest = hold_against(logs, last.begin, pieces.first(pieces.size() - 1), criterion);
      if (last.size() >= shortest_piece) confirm(newest, logs.back(), last);
      return newest;
    }
  }
  // Two runs are too few for a piece, but the first must not pass for noise and so hide the second.
  if (const std::size_t before = logs.size() - 2; pieces.back().size() >= shortest_lasting_piece) {
    constexpr double errors_of_a_clear_step = 4;
    Newest newest = hold_against(logs, before, pieces, criterion);
    const double step = newest.estimate.log_ratio;
    if (std::abs(step) > errors_of_a_clear_step * newest.estimate.standard_error &&
        std::abs(logs.back() - logs[before]) < std::abs(step) / 3)
      return newest;
  }
  return hold_against(logs, logs.size() - 1, pieces, criterion);
}

void Precedents::add(std::size_t run, double stray) {
  std::vector<double>& strays = strays_by_run_[run];
  if (stray > 0) strays.push_back(stray);
  is_sorted_ = false;
}

bool Precedents::are_common(double stray, double share) {
  // Runs that something spoiled by half are no precedent for a change of a few percent.
  constexpr double furthest_alike = 3;
  // A spike that is somewhat smaller is a precedent too, but the far end of normal noise is no spike.
  constexpr double least_spike = 5;
  const double least = std::max(stray / 1.5, std::min(stray, least_spike));
  constexpr double fewest = 2;
  double runs = 0;
  for (auto& [run, strays] : strays_by_run_) {
    if (!is_sorted_) std::ranges::sort(strays);
    const auto next = std::ranges::lower_bound(strays, least);
    if (next != strays.end() && *next <= stray * furthest_alike) ++runs;
  }
  is_sorted_ = true;
  return runs >= fewest && runs > share * static_cast<double>(strays_by_run_.size());
}

}  // namespace gputare::history
