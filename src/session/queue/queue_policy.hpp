#pragma once

#include <map>
#include <optional>
#include <vector>

#include "judge/gate/gate.hpp"
#include "session/queue/reservation.hpp"

namespace gputare {

/// Decides which GPUs a waiting run may try for, and when it lets later runs pass.
class QueuePolicy {
 public:
  /// `wanted` are GPU indexes. The run needs `any` of them, or else all that no sibling task watches.
  QueuePolicy(Reservation& reservation, const NodeState& node, std::vector<int> wanted,
              std::optional<int> any)
      : reservation_(reservation), node_(node), wanted_(std::move(wanted)), any_(any) {}

  /// Gives back any lease, and reads the queue.
  void survey();
  /// What other gputare commands put in the way on each GPU of the node, by index.
  [[nodiscard]] const std::map<int, Obstacle>& obstacles() const { return obstacles_; }
  /// The candidates that no other gputare command has a prior claim to.
  [[nodiscard]] std::vector<int> free() const;
  /// The UUIDs of the candidates that are not free, or none if enough are free.
  [[nodiscard]] std::vector<std::string> wanted_from_others() const;

  /// Returns the first GPUs that are free and ready, if there are enough. It also decides whether the run
  /// stands aside.
  std::optional<std::vector<int>> pick(const GateStatus& status, Time now);
  /// Whether any earlier waiter that stood aside has had time to see that these GPUs are ready, and to step
  /// back in.
  [[nodiscard]] bool may_pass(const std::vector<int>& picked, Time now) const;
  bool take(const std::vector<int>& picked);

  /// Gives up on a candidate. Returns false, and keeps the candidate, if too few would remain.
  bool drop(int candidate);
  [[nodiscard]] const std::vector<int>& candidates() const { return candidates_; }
  [[nodiscard]] bool needs_all() const { return candidates_.size() == needed(); }
  /// The further back the run is, the less often the queue needs reading.
  [[nodiscard]] Seconds poll_interval() const;

 private:
  void list_obstacles();
  [[nodiscard]] std::size_t needed() const {
    return any_ ? static_cast<std::size_t>(*any_) : candidates_.size();
  }

  Reservation& reservation_;
  const NodeState& node_;
  std::vector<int> wanted_;
  std::optional<int> any_;
  std::vector<int> candidates_;
  std::map<int, Obstacle> obstacles_;
  std::optional<Time> ready_since_;
  /// Since this time it has been the run's turn, and something lasting has kept the gate shut.
  std::optional<Time> held_up_since_;
  bool stands_aside_ = false;
};

}  // namespace gputare
