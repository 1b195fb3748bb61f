#pragma once

#include <optional>

#include "base/reading.hpp"
#include "judge/verdict/window.hpp"

namespace gputare {

/// Turns the readings of a counter into steps, each from one reading with a value to the next.
template <class T>
class Counter {
 public:
  struct Step {
    Span span;
    T growth;
  };

  /// Nothing for the first value, for a step outside the window, or for one in which the counter fell:
  /// it was reset, and what it had gained until then is unknown.
  std::optional<Step> step(Moment at, Period period, const Reading<T>& reading) {
    if (!reading || passed_end_) return std::nullopt;
    passed_end_ = period == Period::after;
    const bool counts = has_last_ && period != Period::before;
    const Step step{{last_at_, at}, *reading - last_};
    has_last_ = true;
    last_ = *reading;
    last_at_ = at;
    if (counts && step.growth >= T{0}) return step;
    return std::nullopt;
  }

 private:
  T last_{0};
  Moment last_at_{0};
  bool has_last_ = false;
  bool passed_end_ = false;
};

}  // namespace gputare
