#include "base/stats/balanced_order.hpp"

#include <algorithm>
#include <numeric>

namespace gputare {

std::vector<int> BalancedOrder::shuffled() {
  std::vector<int> numbers(static_cast<std::size_t>(sides_));
  std::iota(numbers.begin(), numbers.end(), 0);
  for (std::size_t left = numbers.size(); left > 1; --left)
    std::swap(numbers[left - 1], numbers[random_() % left]);
  return numbers;
}

std::vector<int> BalancedOrder::next() {
  if (rotations_left_.empty()) {
    first_row_ = shuffled();
    rotations_left_ = shuffled();
  }
  auto order = first_row_;
  std::ranges::rotate(order, order.begin() + rotations_left_.back());
  rotations_left_.pop_back();
  return order;
}

}  // namespace gputare
