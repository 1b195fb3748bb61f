#include "judge/verdict/coverage.hpp"

namespace gputare {
namespace {

/// A hang holds up the next sample only from the moment that it is due, so a part of it passes unseen.
constexpr Seconds unseen_start_of_a_hang = 100ms;

}  // namespace

bool Coverage::Pace::is_outage(Seconds apart) const {
  return apart - period >= stall - min_time(period, unseen_start_of_a_hang) - 1ms;
}

// A patience of two periods is merely the minimum. A longer one was chosen on purpose, so it excuses the
// delay.
bool Coverage::Pace::is_stall(Seconds apart) const {
  return is_outage(apart) && (apart > patience || patience <= 2 * period);
}

[[gnu::noinline]] void Coverage::excuse_rest(Span rest, Pace pace, const Window& window) {
  const Seconds length = rest.length();
  const Seconds overdue = std::max(length - pace.period, Seconds{0});
  const Seconds inside = window.overlap(rest);
  *last_answer_ += overdue;
  if (inside <= 0s) return;
  excused_ += inside;
  if (!pace.is_stall(length)) return;
  extend(at_rest_.when, rest);
  at_rest_.time += overdue * (inside / length);
}

bool Coverage::is_an_answer(Missing why) {
  // A reading that once had a value and is now absent or frozen has failed.
  const bool not_offered = (why == Missing::not_supported || why == Missing::stale) && !had_value_;
  not_offered_ = not_offered_ || not_offered;
  if (not_offered || why == Missing::asleep) return true;
  failures_ = std::min(failures_ + 1, 2);
  failure_ = why;
  return false;
}

void Coverage::close(Pace pace, const Window& window) {
  may_have_worked_ = true;
  count_stretch(window.whole().last, pace, window);
}

void Coverage::excuse() {
  *this = {};
  not_offered_ = true;
  last_answer_ = 0s;
}

[[gnu::noinline]] void Coverage::count_stretch(Moment until, Pace pace, const Window& window) {
  const Span silence{last_answer_.value_or(window.whole().first), until};
  const Span stretch{window.clamp(silence.first), window.clamp(silence.last)};
  const Seconds inside = window.overlap(silence);
  // A part can lie in the middle of a long gap, so the gap's whole length decides, and the part has its
  // share.
  const Seconds length = window.is_a_part() ? silence.length() : inside;
  const Seconds allowance = failures_ > 1 ? 2 * pace.period : std::max(pace_.patience, pace.patience);
  const Pace slower = pace_.period > pace.period ? pace_ : pace;
  const bool stalled = failures_ > 1 ? slower.is_outage(length) : slower.is_stall(length);
  if (inside > 0s && (stalled || length > allowance)) {
    const double share = inside / length;
    const Seconds unobserved = (length - (last_answer_ ? pace.period : 0s)) * share;
    gaps_.add(stretch, unobserved);
    unobserved_ += unobserved;
    past_allowance_ += std::max(length - allowance, Seconds{0}) * share;
    if (unobserved > longest_) {
      longest_ = unobserved;
      reason_ = failures_ > 0 ? failure_ : std::nullopt;
    }
    if (stalled) {
      Stalls& stalls = may_have_worked_ ? at_work_ : other_;
      extend(stalls.when, stretch);
      stalls.time += unobserved;
    }
  }
  may_have_worked_ = false;
  failures_ = 0;
}

bool Coverage::has_gap(const Thresholds& thresholds, const Window& window) const {
  if (blank()) return true;
  return !gaps_.empty() &&
         (longest_ >= thresholds.gap_time || past_allowance_ > window.length() * thresholds.gap_share.value);
}

}  // namespace gputare
