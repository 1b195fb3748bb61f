#pragma once

#include <optional>
#include <string>
#include <vector>

#include "judge/gate/memory_trend.hpp"
#include "judge/ownership/ownership.hpp"
#include "record/model/gpu_state.hpp"

namespace gputare {

struct Obstacle {
  /// Stays the same while only the figures move.
  std::string kind;
  std::string message;
  std::string next_step;
  /// No wait will mend it.
  bool permanent = false;
  /// It is on its way out.
  bool passing = false;
  /// Of the process that it is.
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
