#pragma once

#include <vector>

#include "commands/slurm_job/node_runners.hpp"
#include "output/gate_progress.hpp"

namespace gputare {

/// The gates of all nodes as one.
class JobGate {
 public:
  /// The wait counts from `start`.
  JobGate(NodeRunners& node_runners, const Options& options, Time start);
  ~JobGate();
  JobGate(const JobGate&) = delete;
  JobGate& operator=(const JobGate&) = delete;

  /// Until every node is ready at the same time, or one never will be. Blockers and notes name their nodes.
  Result<GateEnded> wait();
  void note(const Post& post, Obstacles obstacles);

 private:
  bool show_progress();
  [[nodiscard]] bool has_gone_stale() const;
  [[nodiscard]] GateEnded merge() const;

  NodeRunners& node_runners_;
  const Options& options_;
  Time start_;
  Time deadline_;
  GateProgress progress_;
  /// By post, in this round.
  std::vector<Obstacles> obstacles_;
  bool was_held_up_ = false;
  Time next_showing_;
};

}  // namespace gputare
