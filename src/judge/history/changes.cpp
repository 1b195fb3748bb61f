#include "judge/history/changes.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/stats/statistics.hpp"

namespace gputare::history {
namespace {

/// The fitted value at one end of a piece.
struct Knot {
  std::size_t run = 0;
  double level = 0;
  /// The variance of `level`, and the degrees of freedom behind it.
  double variance = 0;
  double freedom = 0;
  /// The variance of one run of the piece.
  double noise = 0;
};

std::vector<Knot> knots_of(std::span<const double> logs, std::span<const Piece> pieces) {
  std::vector<Knot> knots;
  for (const Piece& piece : pieces) {
    std::vector<double> distances;
    for (std::size_t run = piece.begin; run < piece.end; ++run)
      distances.push_back(logs[run] - piece.at(run));
    const Moments noise = moments_without_spikes(distances);
    const double of_a_run = noise.count > 1 ? noise.variance() : 0;
    // The end of a line is known half as well as its middle.
    const double variance = of_a_run / noise.count * (piece.slope != 0 ? 4 : 1);
    for (const std::size_t run : {piece.begin, piece.end - 1})
      knots.push_back({run, piece.at(run), variance, std::max(noise.count - 1, 1.0), of_a_run});
  }
  return knots;
}

/// How many of the runs on one side of a step, from the nearest on, could as well lie on its other side.
std::size_t runs_in_doubt(std::span<const double> logs, const Knot& own, const Knot& other) {
  // No side is 20 times as likely as the other while the losses differ by less than 6.
  constexpr double least_telling_loss = 6;
  constexpr double outlier_loss = 9;
  const double noise = std::max(std::max(own.noise, other.noise), 1e-12);
  const auto loss = [&](double distance) { return std::min(distance * distance / noise, outlier_loss); };
  double lost = 0;
  std::size_t runs = 0;
  const std::size_t room = own.run < other.run ? own.run : logs.size() - 1 - own.run;
  for (; runs < std::min(room, shortest_piece - 1); ++runs) {
    const double value = logs[own.run < other.run ? own.run - runs : own.run + runs];
    lost += loss(value - other.level) - loss(value - own.level);
    if (lost >= least_telling_loss) break;
  }
  return runs;
}

class ShiftFinder {
 public:
  ShiftFinder(std::span<const double> logs, const Criterion& criterion)
      : logs_(logs), criterion_(criterion) {}

  /// Adds the change from one knot to a later one, if it is large and sure enough.
  bool add(const Knot& from, const Knot& to) {
    const auto estimate =
        welch_estimate(to.level - from.level, {from.variance, from.freedom}, {to.variance, to.freedom});
    const Change change = decide(estimate, criterion_);
    if (change != Change::better && change != Change::worse) return false;
    const std::size_t first = from.run + 1;
    if (first < to.run) {
      shifts_.push_back({Shape::creep, first, to.run, first, first, estimate});
    } else {
      shifts_.push_back({Shape::step, first, first, first - runs_in_doubt(logs_, from, to),
                         first + runs_in_doubt(logs_, to, from), estimate});
    }
    return true;
  }

  /// Between two steps, slopes and steps that are too small by themselves can add up. Each swing from a low
  /// to a high, or back, is one creep. It starts at the last knot of its level, and ends at the first of the
  /// new one.
  void add_creep(std::span<const Knot> knots) {
    const double least = std::log1p(criterion_.threshold);
    const Knot* low = &knots.front();
    const Knot* high = low;
    const Knot* from = nullptr;
    const Knot* furthest = nullptr;
    for (const Knot& knot : knots) {
      if (from == nullptr) {
        if (knot.level <= low->level) low = &knot;
        if (knot.level >= high->level) high = &knot;
        if (high->level - low->level > least) std::tie(from, furthest) = std::minmax(low, high);
        continue;
      }
      const double onwards = (knot.level - furthest->level) * (furthest->level > from->level ? 1 : -1);
      if (onwards > 0) furthest = &knot;
      if (onwards >= -least) continue;
      add(*from, *furthest);
      from = furthest[1].level == furthest->level ? furthest + 1 : furthest;
      furthest = &knot;
    }
    if (from != nullptr) add(*from, *furthest);
  }

  std::vector<Shift> finish() && {
    std::ranges::sort(shifts_, {}, &Shift::first);
    return std::move(shifts_);
  }

 private:
  std::span<const double> logs_;
  Criterion criterion_;
  std::vector<Shift> shifts_;
};

}  // namespace

std::vector<Shift> find_shifts(std::span<const double> logs, std::span<const Piece> pieces,
                               const Criterion& criterion) {
  const std::vector<Knot> knots = knots_of(logs, pieces);
  ShiftFinder finder{logs, criterion};
  std::size_t since_a_step = 0;
  for (std::size_t at = 2; at <= knots.size(); at += 2) {
    if (at < knots.size() && !finder.add(knots[at - 1], knots[at])) continue;
    finder.add_creep(std::span{knots}.subspan(since_a_step, at - since_a_step));
    since_a_step = at;
  }
  return std::move(finder).finish();
}

}  // namespace gputare::history
