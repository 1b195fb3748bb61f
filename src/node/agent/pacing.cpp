#include "node/agent/pacing.hpp"

#include <algorithm>

#include "record/model/back_off.hpp"

namespace gputare {
namespace {

constexpr Seconds allowance_period = 2s;
constexpr int allowance_burst = 3;

}  // namespace

void Pace::restart(Seconds interval, Time start) {
  interval_ = interval;
  due_ = start;
}

Seconds Pace::least_period() const { return back_off(std::ranges::min(costs_)); }

void Pace::done(Time start, Time end) {
  std::shift_right(costs_.begin(), costs_.end(), 1);
  costs_.front() = end - start;
  last_start_ = start;
  const Seconds period = std::max(interval_, least_period());
  // Counting from when it was due keeps the rate exact, unless it came early or very late.
  const bool on_time = start >= due_ && start < after(due_, period / 2);
  due_ = after(on_time ? due_ : start, period);
  if (due_ <= end) due_ = after(end, period);
}

bool Allowance::take(Time now) {
  if (spent_until_ > after(now, allowance_period * (allowance_burst - 1))) return false;
  spent_until_ = after(std::max(spent_until_, now), allowance_period);
  return true;
}

}  // namespace gputare
