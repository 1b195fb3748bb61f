#pragma once

#include <cstdint>
#include <random>
#include <vector>

namespace gputare {

/// The order of the sides, round by round. Within every `sides` rounds each side takes each place once.
/// A seed gives the same order with any standard library.
class BalancedOrder {
 public:
  BalancedOrder(int sides, std::uint32_t seed) : sides_(sides), random_(seed) {}

  std::vector<int> next();

 private:
  std::vector<int> shuffled();

  int sides_;
  std::mt19937 random_;
  /// The rounds of one Latin square are rotations of its first row.
  std::vector<int> first_row_;
  std::vector<int> rotations_left_;
};

}  // namespace gputare
