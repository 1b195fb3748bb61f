#pragma once

#include <algorithm>
#include <optional>

#include "base/time.hpp"

namespace gputare {

/// A time on the boot clock. In floating point, no time in a damaged record can overflow.
using Moment = Seconds;

constexpr Moment moment_of(Time time) { return time.time_since_epoch(); }

enum class Place { before, during, after };

/// The first and the last sight of something.
struct Span {
  Moment first{0};
  Moment last{0};

  [[nodiscard]] Seconds length() const { return last - first; }
};

inline void extend(std::optional<Span>& span, Span more) {
  span = span ? Span{std::min(span->first, more.first), std::max(span->last, more.last)} : more;
}
inline void extend(std::optional<Span>& span, Moment at) { extend(span, Span{at, at}); }

/// The part of a run that is judged. Each end is set when the record reaches it.
struct Window {
  std::optional<Moment> start;
  std::optional<Moment> end;

  [[nodiscard]] Place place(Moment at) const {
    if (!start || at < *start) return Place::before;
    return end && at > *end ? Place::after : Place::during;
  }

  [[nodiscard]] Moment clamp(Moment at) const {
    if (end) at = std::min(at, *end);
    return start ? std::max(at, *start) : at;
  }

  /// How much of `span` lies inside.
  [[nodiscard]] Seconds overlap(Span span) const {
    return start ? clamp(span.last) - clamp(span.first) : Seconds{0};
  }

  [[nodiscard]] Span whole() const { return {start.value_or(0s), end.value_or(start.value_or(0s))}; }
  [[nodiscard]] Seconds length() const { return whole().length(); }
};

}  // namespace gputare
