#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "judge/gate/readiness.hpp"

namespace gputare {

struct GateStatus {
  /// The list is empty if every chosen GPU is ready. Each message names its GPU.
  std::vector<Blocker> blockers;
  std::vector<Blocker> notes;
  /// This text changes when the blockers do, but not when only the numbers in their messages change.
  std::string fingerprint;
  /// Some obstacle will not go away, however long the wait is.
  bool hopeless = false;
  /// Some obstacle shows no sign of going away by itself.
  bool lasting = false;
  /// Indexes of the GPUs that are ready, chosen or not.
  std::vector<int> ready_gpus;
};

/// Follows the GPUs' samples, and tells whether the chosen GPUs are ready, or why they are not.
class Gate {
 public:
  Gate(std::vector<int> chosen, Policy policy, bool sees_host_pids, RunIdentity identity = {})
      : chosen_(std::move(chosen)),
        policy_(std::move(policy)),
        sees_host_pids_(sees_host_pids),
        identity_(std::move(identity)) {}

  /// Call this after each of a GPU's samples.
  void observe(const GpuState& gpu);

  /// `claims` holds, by GPU index, the other gputare commands that are in the way. A claim is reported in
  /// place of whatever else is on its GPU.
  [[nodiscard]] GateStatus status(const NodeState& node, Time now,
                                  const std::map<int, Obstacle>& claims) const;

 private:
  struct Watched {
    MemoryTrend trend;
    Readiness readiness;
    std::optional<Time> ready_since;
    Time sampled_at;
    Time fresh_until;
  };

  [[nodiscard]] std::vector<Obstacle> obstacles(int index, Time now) const;

  std::vector<int> chosen_;
  Policy policy_;
  bool sees_host_pids_;
  RunIdentity identity_;
  std::map<int, Watched> watched_;
};

}  // namespace gputare
