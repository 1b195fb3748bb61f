#include "ownership/ledger.hpp"

#include <algorithm>
#include <cmath>

namespace gputare {
namespace {

constexpr std::size_t minima_in_a_row = 3;

}  // namespace

Ledger::Ledger(Bytes opening, const Thresholds& thresholds)
    : opening_(opening), least_(thresholds.unaccounted_memory), spread_(thresholds.unaccounted_spread) {}

void Ledger::add(Seconds at, Bytes unlisted) {
  const Bytes amount = unlisted - opening_;
  if (!minima_.empty() && std::floor(at.count()) == std::floor(minima_.back().first.count())) {
    minima_.back().last = at;
    minima_.back().amount = std::min(minima_.back().amount, amount);
    return;
  }
  weigh_last_three();
  if (minima_.size() == minima_in_a_row) minima_.pop_front();
  minima_.push_back({at, at, amount});
}

std::optional<Ledger::Unaccounted> Ledger::close() {
  weigh_last_three();
  return found_;
}

void Ledger::weigh_last_three() {
  if (minima_.size() < minima_in_a_row) return;
  const auto [low, high] = std::ranges::minmax(minima_, {}, &Minimum::amount);
  if (low.amount <= least_ || high.amount - low.amount > spread_) return;
  if (!found_) found_ = Unaccounted{.first = minima_.front().first};
  found_->amount = std::max(found_->amount, low.amount);
  found_->last = minima_.back().last;
}

}  // namespace gputare
