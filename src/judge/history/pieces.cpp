// The first cut is the optimal partition under a bounded loss, after Fearnhead and Rigaill, "Changepoint
// detection in the presence of outliers" (2019). That takes the noise for normal but for rare spikes. Real
// noise often has a second mode, so each cut must then pass a test that assumes nothing of its shape.

#include "judge/history/pieces.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <unordered_map>

#include "base/stats/statistics.hpp"

namespace gputare::history {
namespace {

using Values = std::span<const double>;

/// A value that is this many times the noise from its piece costs as much as any that is further off.
constexpr double outlier_distance = 3;
constexpr double outlier_loss = outlier_distance * outlier_distance;
/// The noise is taken to be at least this share of the threshold, since rounded figures can show none.
constexpr double least_noise_share = 1.0 / 8;
constexpr double least_noise = 1e-6;
/// The runs on each side of a piece that tell how often a run strays by chance.
constexpr std::size_t witnesses_on_each_side = 100;
/// A cut stands if chance would make one like it less often than this, at one place.
constexpr double most_chance = 1e-3;

/// The noise's standard deviation, from the differences between neighbours. Steps and spikes hardly move it.
double noise_of(Values values) {
  if (values.size() < 2) return 0;
  std::vector<double> distances(values.size() - 1);
  for (std::size_t at = 0; at < distances.size(); ++at) distances[at] = std::abs(values[at + 1] - values[at]);
  return median_of(std::move(distances)) * deviations_per_median_distance / std::sqrt(2);
}

double log_of_choices(double all, double chosen) {
  return std::lgamma(all + 1) - std::lgamma(chosen + 1) - std::lgamma(all - chosen + 1);
}

struct Strays {
  double runs = 0;
  double strayed = 0;
};

/// Fisher's exact test: the chance that `piece` gets as many of all the strays as it has, or more.
double chance_of(const Strays& piece, const Strays& others) {
  const double strayed = piece.strayed + others.strayed;
  const double quiet = piece.runs + others.runs - strayed;
  double term =
      std::exp(log_of_choices(strayed, piece.strayed) + log_of_choices(quiet, piece.runs - piece.strayed) -
               log_of_choices(strayed + quiet, piece.runs));
  double chance = 0;
  for (double got = piece.strayed; term > 0; ++got) {
    chance += term;
    term *= (strayed - got) * (piece.runs - got) / ((got + 1) * (quiet - piece.runs + got + 1));
  }
  return chance;
}

class Fitter {
 public:
  Fitter(Values values, double threshold)
      : values_(values),
        noise_(std::max({noise_of(values), threshold * least_noise_share, least_noise})),
        // Schwarz's penalty. It stops growing, so that three runs can pay for a cut in a history of any
        // length.
        penalty_(3 * std::log(std::clamp(static_cast<double>(values.size()), 30.0, 300.0))) {}

  std::vector<Piece> fit() && {
    partition();
    remove_doubtful_cuts();
    join_into_slopes();
    return std::move(pieces_);
  }

 private:
  [[nodiscard]] double loss_at(double distance) const {
    return std::min(distance * distance / (noise_ * noise_), outlier_loss);
  }

  [[nodiscard]] double loss_of(const Piece& piece) const {
    double loss = 0;
    for (std::size_t run = piece.begin; run < piece.end; ++run) loss += loss_at(values_[run] - piece.at(run));
    return loss;
  }

  /// Finds the best partition whose levels lie on a grid, by Viterbi's method. It counts what a run saves
  /// against being an outlier, which is nothing at all but the few levels near it, so the time is linear.
  void partition() {
    struct Path {
      double saved = -std::numeric_limits<double>::infinity();
      std::size_t begin = 0;
      double level = 0;
    };
    const double spacing = noise_ / 2;
    constexpr auto reach = static_cast<std::int64_t>(2 * outlier_distance);
    std::unordered_map<std::int64_t, Path> by_level;
    std::vector<Path> best{{.saved = 0}};
    for (std::size_t run = 0; run < values_.size(); ++run) {
      const double after_a_cut = best.back().saved - (run > 0 ? penalty_ : 0);
      Path leader = best.back();
      const std::int64_t nearest = std::llround(values_[run] / spacing);
      for (std::int64_t cell = nearest - reach; cell <= nearest + reach; ++cell) {
        const auto [place, is_new] =
            by_level.try_emplace(cell, Path{0, 0, static_cast<double>(cell) * spacing});
        Path& path = place->second;
        if (after_a_cut > path.saved) path = {after_a_cut, run, path.level};
        path.saved += outlier_loss - loss_at(values_[run] - path.level);
        if (path.saved > leader.saved) leader = path;
      }
      best.push_back(leader);
    }
    for (std::size_t end = values_.size(); end > 0; end = best[end].begin)
      pieces_.push_back(refined({best[end].begin, end, best[end].level}));
    std::ranges::reverse(pieces_);
  }

  /// Fits the piece by least squares to those of its values that are no outliers. A level piece stays level.
  [[nodiscard]] Piece refined(Piece piece) const {
    for (int round = 0; round < 2; ++round) {
      double count = 0, places = 0, squares = 0, sum = 0, products = 0;
      for (std::size_t run = piece.begin; run < piece.end; ++run) {
        const double distance = values_[run] - piece.at(run);
        if (std::abs(distance) > outlier_distance * noise_) continue;
        const double place = static_cast<double>(run) - piece.middle();
        ++count;
        places += place;
        squares += place * place;
        sum += distance;
        products += place * distance;
      }
      if (count < 2) break;
      const double tilt =
          piece.slope != 0 ? (count * products - places * sum) / (count * squares - places * places) : 0;
      piece.slope += tilt;
      piece.level += (sum - tilt * places) / count;
    }
    return piece;
  }

  /// One level piece in place of the two at the cut before `pieces_[cut]`.
  [[nodiscard]] Piece level_over(std::size_t cut) const {
    const Piece& left = pieces_[cut - 1];
    const Piece& right = pieces_[cut];
    const Piece as_left = refined({left.begin, right.end, left.level});
    const Piece as_right = refined({left.begin, right.end, right.level});
    return loss_of(as_left) <= loss_of(as_right) ? as_left : as_right;
  }

  /// Moves a cut to where the two pieces fit best. An outlier goes with the piece that it is nearer to.
  void move_cut(std::size_t cut) {
    if (cut == 0 || cut >= pieces_.size()) return;
    Piece& left = pieces_[cut - 1];
    Piece& right = pieces_[cut];
    double cost = 0;
    double least = std::numeric_limits<double>::infinity();
    std::size_t best = right.begin;
    for (std::size_t run = left.begin; run + 1 < right.end; ++run) {
      const double from_left = std::abs(values_[run] - left.at(run));
      const double from_right = std::abs(values_[run] - right.at(run));
      cost += loss_at(from_left) - loss_at(from_right) + (from_left > from_right ? 0.5 : -0.5);
      if (cost >= least) continue;
      least = cost;
      best = run + 1;
    }
    left = refined(with_ends(left, left.begin, best));
    right = refined(with_ends(right, best, right.end));
  }

  static Piece with_ends(const Piece& piece, std::size_t begin, std::size_t end) {
    Piece moved{begin, end, piece.level, piece.slope};
    moved.level += piece.slope * (moved.middle() - piece.middle());
    return moved;
  }

  [[nodiscard]] bool is_too_short(std::size_t place) const {
    const Piece& piece = pieces_[place];
    if (piece.size() >= shortest_lasting_piece) return false;
    if (piece.size() < shortest_piece) return true;
    // Nothing shows whether the first runs were an excursion, and three in a row often are.
    if (place == 0 && piece.size() == shortest_piece) return pieces_[1].size() > 4 * shortest_piece;
    const double neighbour = pieces_[place == 0 ? 1 : place - 1].level;
    const double step = piece.level - neighbour;
    if (place > 0 && place + 1 < pieces_.size()) return (pieces_[place + 1].level - piece.level) * step < 0;
    // A single run at an end is too few for a piece, but it shows that the series was back.
    const double outermost = place == 0 ? values_.front() : values_.back();
    return (outermost - neighbour) / step < 0.5 && piece.size() > shortest_piece;
  }

  /// How often chance would make the shorter piece at this cut, over how often is acceptable. A run strays if
  /// it lies more than half of the step from its level, in the direction of that piece.
  [[nodiscard]] double doubt_of(std::size_t cut) const {
    const std::size_t own = pieces_[cut].size() <= pieces_[cut - 1].size() ? cut : cut - 1;
    const Piece& piece = pieces_[own];
    const double usual = pieces_[own == cut ? cut - 1 : cut].level;
    const double step = piece.level - usual;
    if (step == 0) return std::numeric_limits<double>::max();
    const auto count = [&](Strays& strays, std::size_t run, double level) {
      ++strays.runs;
      if ((values_[run] - level) / step > 0.5) ++strays.strayed;
    };
    Strays inside;
    for (std::size_t run = piece.begin; run < piece.end; ++run) count(inside, run, usual);
    Strays others{.runs = imagined_quiet_runs};
    const std::size_t first = piece.begin - std::min(piece.begin, witnesses_on_each_side);
    const std::size_t end = piece.end + witnesses_on_each_side;
    for (auto other = std::ranges::upper_bound(pieces_, first, {}, &Piece::end);
         other != pieces_.end() && other->begin < end; ++other)
      if (other->begin != piece.begin)
        for (std::size_t run = std::max(other->begin, first); run < std::min(other->end, end); ++run)
          count(others, run, other->level);
    // A piece at an end has one place to be, and any other could have been anywhere among its witnesses.
    const bool is_at_an_end = own == 0 || own + 1 == pieces_.size();
    const double doubt = chance_of(inside, others) * (is_at_an_end ? 1 : others.runs / 2) / most_chance;
    return is_too_short(cut - 1) || is_too_short(cut) ? doubt + 2 : doubt;
  }

  void remove_doubtful_cuts() {
    for (std::size_t cut = 1; cut < pieces_.size(); ++cut) move_cut(cut);
    std::vector<double> doubts(pieces_.size());
    for (std::size_t cut = 1; cut < pieces_.size(); ++cut) doubts[cut] = doubt_of(cut);
    while (true) {
      const auto worst = std::ranges::max_element(doubts);
      if (*worst <= 1) return;
      const auto cut = static_cast<std::size_t>(worst - doubts.begin());
      replace_both(cut, level_over(cut));
      doubts.erase(worst);
      const Piece& joined = pieces_[cut - 1];
      // The doubt of a cut rests on its two pieces, their neighbours and their witnesses.
      for (std::size_t other = 1; other < pieces_.size(); ++other)
        if (pieces_[other].end + witnesses_on_each_side >= joined.begin &&
            pieces_[other - 1].begin <= joined.end + witnesses_on_each_side)
          doubts[other] = doubt_of(other);
    }
  }

  void replace_both(std::size_t cut, const Piece& joined) {
    pieces_[cut - 1] = joined;
    pieces_.erase(pieces_.begin() + static_cast<std::ptrdiff_t>(cut));
    move_cut(cut - 1);
    move_cut(cut);
  }

  /// A line that outliers do not bend, through the medians of the two halves.
  [[nodiscard]] Piece slope_over(std::size_t begin, std::size_t end) const {
    const std::size_t half = (end - begin + 1) / 2;
    std::vector<double> numbers;
    for (std::size_t run = begin; run + half < end; ++run)
      numbers.push_back(values_[run + half] - values_[run]);
    Piece piece{begin, end, 0, median_of(numbers) / static_cast<double>(half)};
    numbers.clear();
    for (std::size_t run = begin; run < end; ++run) numbers.push_back(values_[run] - piece.at(run));
    piece.level = median_of(std::move(numbers));
    return refined(piece);
  }

  [[nodiscard]] double cost_of(const Piece& piece) const {
    return loss_of(piece) + (piece.slope != 0 ? penalty_ : 0);
  }

  struct Join {
    Piece piece;
    double saved = 0;
  };

  [[nodiscard]] Join join_at(std::size_t cut) const {
    const Piece& left = pieces_[cut - 1];
    const Piece& right = pieces_[cut];
    if (right.end - left.begin < 2 * shortest_lasting_piece) return {};
    const Piece line = slope_over(left.begin, right.end);
    // Steps are more common than creep, so a line must fit clearly better than a single step.
    const double margin = pieces_.size() == 2 && left.slope == 0 && right.slope == 0 ? penalty_ / 3 : 0;
    return {line, cost_of(left) + cost_of(right) + penalty_ - cost_of(line) - margin};
  }

  /// Level pieces follow a slow creep as a staircase. A line takes their place where it fits better.
  void join_into_slopes() {
    std::vector<Join> joins(pieces_.size());
    for (std::size_t cut = 1; cut < pieces_.size(); ++cut) joins[cut] = join_at(cut);
    while (true) {
      const auto best = std::ranges::max_element(joins, {}, &Join::saved);
      if (best->saved <= 0) break;
      const auto cut = static_cast<std::size_t>(best - joins.begin());
      replace_both(cut, best->piece);
      joins.erase(best);
      for (std::size_t near = std::max<std::size_t>(cut, 3) - 2; near < std::min(cut + 2, pieces_.size());
           ++near)
        joins[near] = join_at(near);
    }
    for (Piece& piece : pieces_)
      if (piece.slope == 0 && piece.size() >= 2 * shortest_lasting_piece)
        if (const Piece line = slope_over(piece.begin, piece.end); cost_of(line) < cost_of(piece))
          piece = line;
  }

  Values values_;
  double noise_;
  double penalty_;
  std::vector<Piece> pieces_;
};

}  // namespace

std::vector<Piece> fit_pieces(Values values, double threshold) { return Fitter{values, threshold}.fit(); }

}  // namespace gputare::history
