#pragma once

#include <optional>
#include <string>
#include <vector>

#include "commands/slurm_job/node_outputs.hpp"
#include "commands/slurm_job/node_runners.hpp"
#include "output/gate.hpp"
#include "session/target.hpp"

namespace gputare {

/// Combines the gates of all nodes into one.
class JobGate {
 public:
  /// The wait counts from `start`.
  JobGate(NodeRunners& node_runners, const Options& options, Time start);
  ~JobGate();
  JobGate(const JobGate&) = delete;
  JobGate& operator=(const JobGate&) = delete;

  /// Waits until every node is ready at the same time, or one never will be. Blockers and notes name their
  /// nodes.
  Result<GateEnded> wait();
  void note(const Runner& runner, Obstacles obstacles);

 private:
  bool show_progress();
  [[nodiscard]] bool has_gone_stale() const;
  [[nodiscard]] GateEnded merge() const;

  NodeRunners& node_runners_;
  const Options& options_;
  Time start_;
  Time deadline_;
  GateProgress progress_;
  /// What is in each node's way in this round, by `Runner::index`.
  std::vector<Obstacles> obstacles_;
  bool was_held_up_ = false;
  Time next_showing_;
};

/// A target that covers every node of a Slurm job. All node runners take each step, and a step succeeds only
/// if it does on every node.
class JobTarget final : public Target {
 public:
  enum class Purpose { wait, run };

  JobTarget(TargetContext run, Allocation job, Purpose purpose)
      : run_(std::move(run)), job_(std::move(job)), purpose_(purpose) {}

  Result<> open() override;
  Result<GateEnded> wait(Time start) override;
  Result<> prepare() override;
  [[nodiscard]] std::vector<VariableChange> environment() const override;
  void on_tick() override;
  void look(LookNow wanted) override;
  [[nodiscard]] bool has_onlookers() const override;
  void share(const std::optional<SoFar>& so_far) override;
  void take_last_snapshot(ProcessId command) override;
  void release() override;

 private:
  /// The settings that a node may have changed and not yet restored.
  struct PendingRestore {
    bool is_needed = false;
    bool through_daemon = false;
    std::string mend;
  };

  [[nodiscard]] RunnerConfig config(RunnerMode mode) const;
  void take(const Runner& runner, const Event& event);
  void print_notices();
  void mend(const std::vector<Runner>& unrestored);
  void report_unrestored(const Runner& runner, const std::optional<Error>& mending);

  TargetContext run_;
  Allocation job_;
  Purpose purpose_;
  /// One entry for each node, by `Runner::index`.
  std::vector<PendingRestore> pending_restores_;
  ByNode notices_;
  bool is_open_ = false;
  bool watching_ = false;
  bool wants_a_look_ = false;
  Time next_look_;
  JobGate* gate_ = nullptr;
  std::optional<NodeRunners> node_runners_;
};

}  // namespace gputare
