#include "commands/sweep/order.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace gputare::sweep {
namespace {

/// How far a round's settings rise or fall: the size of the covariance of a point's number and its place, up
/// to a factor.
double lean_of(const std::vector<std::size_t>& round) {
  const double middle = static_cast<double>(round.size() - 1) / 2;
  double sum = 0;
  for (std::size_t place = 0; place < round.size(); ++place)
    sum += (static_cast<double>(place) - middle) * (static_cast<double>(round[place]) - middle);
  return std::abs(sum);
}

std::vector<std::size_t> level_round(std::size_t points, std::mt19937_64& random) {
  constexpr int shuffles = 64;
  std::vector<std::size_t> round(points);
  std::iota(round.begin(), round.end(), 0);
  std::shuffle(round.begin(), round.end(), random);
  auto other = round;
  for (int shuffled = 1; shuffled < shuffles; ++shuffled) {
    std::shuffle(other.begin(), other.end(), random);
    if (lean_of(other) < lean_of(round)) round = other;
  }
  return round;
}

}  // namespace

std::vector<std::size_t> visiting_order(std::size_t points, int rounds, std::uint64_t seed) {
  std::mt19937_64 random{seed};
  std::vector<std::size_t> order;
  std::vector<std::size_t> round;
  for (int number = 0; number < rounds; ++number) {
    // A GPU warms fastest at first, which a mirror image does not cancel, so every round is a level one.
    if (number % 2 == 0) round = level_round(points, random);
    order.insert(order.end(), round.begin(), round.end());
    std::ranges::reverse(round);
  }
  return order;
}

}  // namespace gputare::sweep
