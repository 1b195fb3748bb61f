#pragma once

#include <optional>
#include <string>
#include <vector>

#include "commands/slurm_job/by_node.hpp"
#include "commands/slurm_job/job_gate.hpp"
#include "commands/slurm_job/node_runners.hpp"
#include "session/target.hpp"

namespace gputare {

/// Every node of a Slurm job. Each step is taken by all node runners, and succeeds only if it does on every
/// node.
class JobTarget final : public Target {
 public:
  enum class Purpose { wait, run };

  JobTarget(TargetContext run, Allocation job, Purpose purpose)
      : run_(std::move(run)), job_(std::move(job)), purpose_(purpose) {}

  Result<> open() override;
  Result<GateEnded> wait(Time start) override;
  Result<> prepare() override;
  [[nodiscard]] std::vector<VariableChange> environment() const override;
  void on_tick() override {}
  void take_last_snapshot(ProcessId command) override;
  void release() override;

 private:
  /// What a node may have changed.
  struct Debt {
    bool is_owed = false;
    bool through_daemon = false;
    std::string mend;
  };

  [[nodiscard]] RunnerConfig config(RunnerMode mode) const;
  void take(const Post& post, const Event& event);
  void tell_notices();
  void mend(const std::vector<Post>& owing);
  void report_debt(const Post& post, const std::optional<Error>& mending);

  TargetContext run_;
  Allocation job_;
  Purpose purpose_;
  /// By post.
  std::vector<Debt> debts_;
  ByNode notices_;
  bool is_open_ = false;
  bool watching_ = false;
  JobGate* gate_ = nullptr;
  std::optional<NodeRunners> node_runners_;
};

}  // namespace gputare
