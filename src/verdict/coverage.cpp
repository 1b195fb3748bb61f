#include "verdict/coverage.hpp"

namespace gputare {

void Coverage::add(Moment at, std::optional<Missing> missing, Pace pace, const Window& window) {
  if (missing == Missing::not_read) return;
  // A reading that once had a value and is now absent or frozen has failed.
  const bool not_offered = (missing == Missing::not_supported || missing == Missing::stale) && !had_value_;
  if (missing && missing != Missing::asleep && !not_offered) {
    failures_ = std::min(failures_ + 1, 2);
    failure_ = missing;
    return;
  }
  had_value_ = had_value_ || !missing;
  not_offered_ = not_offered_ || not_offered;
  add_indirect(at, pace, window);
}

void Coverage::add_indirect(Moment at, Pace pace, const Window& window) {
  count_stretch(at, pace, window);
  last_answer_ = at;
  patience_ = pace.patience;
}

void Coverage::close(Pace pace, const Window& window) { count_stretch(window.whole().last, pace, window); }

void Coverage::excuse() {
  *this = {};
  not_offered_ = true;
  last_answer_ = 0s;
}

void Coverage::count_stretch(Moment until, Pace pace, const Window& window) {
  const Span silence{last_answer_.value_or(window.whole().first), until};
  const Span stretch{window.clamp(silence.first), window.clamp(silence.last)};
  const Seconds inside = window.overlap(silence);
  // A part can lie in the middle of a long gap, so the gap's whole length decides, and the part has its
  // share.
  const Seconds length = window.is_a_part() ? silence.length() : inside;
  const Seconds allowance = failures_ > 1 ? 2 * pace.period : std::max(patience_, pace.patience);
  if (inside > 0s && length > allowance) {
    const double share = inside / length;
    const Seconds unobserved = (length - (last_answer_ ? pace.period : 0s)) * share;
    extend(gaps_, stretch);
    unobserved_ += unobserved;
    past_allowance_ += (length - allowance) * share;
    if (unobserved > longest_) {
      longest_ = unobserved;
      reason_ = failures_ > 0 ? failure_ : std::nullopt;
    }
  }
  failures_ = 0;
}

bool Coverage::has_gap(const Thresholds& thresholds, const Window& window) const {
  if (blank()) return true;
  return gaps_ &&
         (longest_ >= thresholds.gap_time || past_allowance_ > window.length() * thresholds.gap_share.value);
}

}  // namespace gputare
