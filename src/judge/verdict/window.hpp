#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/reading.hpp"
#include "base/time.hpp"

namespace gputare {

/// A time on the boot clock. In floating point, no time in a damaged record can overflow.
using Moment = Seconds;

// g++ compares std::chrono's floating-point durations through <=>, with three branches and often with a call.
// The judge compares times a hundred times for each sample, so it has plain comparisons of its own, with the
// same results.
template <class Rep, class Unit>
constexpr bool operator<(Seconds a, std::chrono::duration<Rep, Unit> b) {
  using Common = std::common_type_t<Seconds, decltype(b)>;
  return Common{a}.count() < Common{b}.count();
}
template <class Rep, class Unit>
constexpr bool operator<=(Seconds a, std::chrono::duration<Rep, Unit> b) {
  using Common = std::common_type_t<Seconds, decltype(b)>;
  return Common{a}.count() <= Common{b}.count();
}
template <class Rep, class Unit>
constexpr bool operator>(Seconds a, std::chrono::duration<Rep, Unit> b) {
  using Common = std::common_type_t<Seconds, decltype(b)>;
  return Common{a}.count() > Common{b}.count();
}
template <class Rep, class Unit>
constexpr bool operator>=(Seconds a, std::chrono::duration<Rep, Unit> b) {
  using Common = std::common_type_t<Seconds, decltype(b)>;
  return Common{a}.count() >= Common{b}.count();
}

/// std::min and std::max cannot see those comparisons. These two can, and each compiles to one instruction.
constexpr Seconds min_time(Seconds a, Seconds b) {
  return Seconds{b.count() < a.count() ? b.count() : a.count()};
}
constexpr Seconds max_time(Seconds a, Seconds b) {
  return Seconds{a.count() < b.count() ? b.count() : a.count()};
}

constexpr Moment moment_of(Time time) { return time.time_since_epoch(); }

enum class Period { before, during, after };

/// The first and the last sight of something.
struct Span {
  Moment first{0};
  Moment last{0};

  [[nodiscard]] Seconds length() const { return last - first; }
  /// The part of this span that lies in `bounds`. It may have no length.
  [[nodiscard]] Span within(Span bounds) const {
    return {std::clamp(first, bounds.first, bounds.last), std::clamp(last, bounds.first, bounds.last)};
  }
};

inline void extend(std::optional<Span>& span, Span more) {
  if (!span) span.emplace(more);
  span->first = min_time(span->first, more.first);
  span->last = max_time(span->last, more.last);
}
inline void extend(std::optional<Span>& span, Moment at) { extend(span, Span{at, at}); }

/// The time that is judged. It is either CMD's whole lifetime, whose ends are set when the record reaches
/// them, or a part of that which is known beforehand.
struct Window {
  std::optional<Moment> start;
  std::optional<Moment> end;
  /// The stretches of a part. They are in order, do not overlap, and reach from `start` to `end`.
  std::vector<Span> stretches;

  /// Makes a part of at least one stretch.
  static Window of(std::vector<Span> stretches) {
    return {stretches.front().first, stretches.back().last, std::move(stretches)};
  }

  [[nodiscard]] bool is_a_part() const { return !stretches.empty(); }

  /// A moment between two stretches counts as `before`.
  [[nodiscard]] Period period(Moment at) const {
    if (!start || at < *start) return Period::before;
    if (end && at > *end) return Period::after;
    return !is_a_part() || is_in_a_stretch(at) ? Period::during : Period::before;
  }

  [[nodiscard]] Moment clamp(Moment at) const {
    if (end) at = min_time(at, *end);
    return start ? max_time(at, *start) : at;
  }

  /// The stretches of a part that `span` reaches.
  [[nodiscard]] std::span<const Span> touching(Span span) const {
    const auto first = std::ranges::lower_bound(stretches, span.first, {}, &Span::last);
    return {first, std::ranges::upper_bound(first, stretches.end(), span.last, {}, &Span::first)};
  }

  /// How much of `span` lies inside.
  [[nodiscard]] Seconds overlap(Span span) const {
    if (is_a_part()) return overlap_with_stretches(span);
    return start ? clamp(span.last) - clamp(span.first) : Seconds{0};
  }

  [[nodiscard]] bool holds(Span span) const { return overlap(span) >= span.length() - 1us; }

  [[nodiscard]] Span whole() const { return {start.value_or(0s), end.value_or(start.value_or(0s))}; }
  [[nodiscard]] Seconds length() const { return overlap(whole()); }

 private:
  // These two stay out of line, so that the rest is small enough to be inlined where each sample is handled.
  [[nodiscard, gnu::noinline]] bool is_in_a_stretch(Moment at) const { return !touching({at, at}).empty(); }
  [[nodiscard, gnu::noinline]] Seconds overlap_with_stretches(Span span) const {
    Seconds total{0};
    for (const Span& stretch : touching(span)) total += span.within(stretch).length();
    return total;
  }
};

/// Turns the readings of a counter into steps, each from one reading with a value to the next.
template <class T>
class Counter {
 public:
  struct Step {
    Span span;
    T growth;
  };

  /// The step that ends with this reading. There is none for the first value, outside the window, or where
  /// the counter fell. A counter that fell was reset, and what it had gained until then is unknown.
  std::optional<Step> step(Moment at, Period period, const Reading<T>& reading) {
    if (!reading) return std::nullopt;
    const Step step{{std::exchange(last_at_, at), at}, *reading - last_};
    last_ = *reading;
    if (state_ != State::counting || period != Period::during) [[unlikely]] {
      if (state_ == State::passed_end) return std::nullopt;
      const State was = std::exchange(state_, period == Period::after ? State::passed_end : State::counting);
      if (was == State::unread || period == Period::before) return std::nullopt;
    }
    if (step.growth >= T{0}) return step;
    return std::nullopt;
  }

 private:
  enum class State { unread, counting, passed_end };

  T last_{0};
  Moment last_at_{0};
  State state_ = State::unread;
};

}  // namespace gputare
