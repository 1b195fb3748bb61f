#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "base/units.hpp"
#include "judge/ownership/ownership.hpp"
#include "record/model/gpu_state.hpp"

namespace gputare {

/// Tells whether a GPU's used memory is falling. That only affects the wording of the wait. Memory may fall
/// in steps with long flat stretches between them, so "stuck" never ends the wait.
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
  /// The used memory after its last fall or rise.
  std::optional<Bytes> level_;
  Time flat_since_;
};

struct Obstacle {
  /// Identifies the obstacle, and stays the same while only the numbers in the message change.
  std::string kind;
  std::string message;
  std::string next_step;
  /// The obstacle will not go away, however long the wait is.
  bool permanent = false;
  /// The obstacle is going away by itself.
  bool passing = false;
  /// The age of the process, where the obstacle is one.
  std::optional<Seconds> age;
};

struct Readiness {
  std::vector<Obstacle> obstacles;
  /// Checks that were left out, and why.
  std::vector<std::string> notes;
};

/// Whether one GPU is ready as of its latest sample. A reading that failed is an obstacle; one that this
/// kind of GPU never offers is a note. The texts do not name the GPU.
Readiness check_readiness(const GpuState& gpu, const MemoryTrend& trend, const Policy& policy,
                          bool sees_host_pids, const RunIdentity& identity);

}  // namespace gputare
