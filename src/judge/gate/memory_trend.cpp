#include "judge/gate/memory_trend.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/quantity_text.hpp"

namespace gputare {
namespace {

constexpr Seconds window = 10s;
constexpr Seconds shortest_evidence = 400ms;
constexpr Bytes least_fall = mebibytes(8);

}  // namespace

void MemoryTrend::add(Time time, Bytes used) {
  if (!level_ || *level_ - used >= least_fall) {
    level_ = used;
    flat_since_ = time;
  } else if (used - *level_ >= least_fall) {
    level_ = used;
    recent_.clear();  // What it did before this rise says nothing of a drain.
  }
  recent_.push_back({time, used});
  while (time - recent_.front().time > window) recent_.pop_front();
}

MemoryTrend::Course MemoryTrend::course() const {
  if (recent_.empty()) return Course::too_soon;
  const auto& [now, used] = recent_.back();
  if (recent_.front().used - used >= least_fall)
    return now - recent_.front().time >= shortest_evidence ? Course::falling : Course::too_soon;
  return now - flat_since_ >= shortest_evidence ? Course::stuck : Course::too_soon;
}

std::string MemoryTrend::describe(Bytes excess) const {
  switch (course()) {
    case Course::too_soon: return {};
    case Course::stuck:
      return "stuck: it has not fallen for " + to_text(Seconds{recent_.back().time - flat_since_});
    case Course::falling: break;
  }
  const Seconds span = recent_.back().time - recent_.front().time;
  const Bytes each_second = (recent_.front().used - recent_.back().used) * (1 / span.count());
  const Seconds left{std::max(excess / each_second, 0.0)};
  return fmt::format("falling by {}/s, ready in about {}", to_text(each_second), to_text(left));
}

}  // namespace gputare
