#pragma once

#include <deque>
#include <optional>
#include <string>

#include "base/time.hpp"
#include "base/units.hpp"

namespace gputare {

/// Whether a GPU's used memory is coming back. It only words the wait: memory may fall in steps with long
/// flat stretches between, so "stuck" never ends it.
class MemoryTrend {
 public:
  enum class Course { too_soon, falling, stuck };

  void add(Time time, Bytes used);

  [[nodiscard]] Course course() const;
  /// "falling by 4.0 GiB/s, ready in about 12 s" or "it has not fallen for 30 s"; empty if it is too soon.
  [[nodiscard]] std::string describe(Bytes excess) const;

 private:
  struct Point {
    Time time;
    Bytes used;
  };

  std::deque<Point> recent_;
  /// Where the level last stood after a fall, or after a rise.
  std::optional<Bytes> level_;
  Time flat_since_;
};

}  // namespace gputare
