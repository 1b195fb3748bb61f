#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "judge/gate/readiness.hpp"

namespace gputare {

struct GateStatus {
  /// Empty if every chosen GPU is ready. Each message names its GPU.
  std::vector<Blocker> blockers;
  std::vector<Blocker> notes;
  /// Changes when the blockers do, other than in their figures.
  std::string fingerprint;
  /// No wait will mend it.
  bool hopeless = false;
  /// Something that is not passing is in the way.
  bool lasting = false;
  /// Indexes of the GPUs that are ready, chosen or not.
  std::vector<int> ready_gpus;
};

/// Ready, or why not: a fold over samples.
class Gate {
 public:
  Gate(std::vector<int> chosen, Policy policy, bool sees_host_pids, RunIdentity identity = {})
      : chosen_(std::move(chosen)),
        policy_(std::move(policy)),
        sees_host_pids_(sees_host_pids),
        identity_(std::move(identity)) {}

  /// After each of a GPU's samples.
  void observe(const GpuState& gpu);

  /// `claims`, by index, are other gputare commands'. Each stands in for whatever else is on its GPU.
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
