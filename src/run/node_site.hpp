#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "run/claim.hpp"
#include "run/lingering.hpp"
#include "run/run_lock.hpp"
#include "run/site.hpp"

namespace gputare {

/// This node, through the lead's own agent.
class NodeSite final : public Site {
 public:
  explicit NodeSite(RunContext run);
  ~NodeSite() override;
  NodeSite(const NodeSite&) = delete;
  NodeSite& operator=(const NodeSite&) = delete;

  Result<> open() override;
  Result<GateEnded> wait(Time start) override;
  Result<> prepare() override;
  [[nodiscard]] std::vector<VariableChange> environment() const override;
  void tend() override;
  bool is_needed_by_others() override { return claim_->siblings().is_needed(); }
  void look_again(ProcessId command) override;
  void release() override;
  void conclude(const Summary& summary) override;

  /// Once the gate has opened: the GPUs of the run.
  [[nodiscard]] const Selection& selection() const { return selection_; }

 private:
  void take(const Event& event);
  void record(Event::Body body) const;
  void record_selection();
  Result<> lock();
  Result<Locked> make_settings(const std::vector<std::string>& gpus);
  Result<> look(Seconds limit, Lead::Interruptible interruptible);
  void check_adopted_locks();
  void pump_while(const std::function<bool()>& condition, Time deadline);

  RunContext run_;
  std::string node_;
  std::vector<int> candidates_;
  Selection selection_;
  /// Those of the selection that no sibling task watches, and their UUIDs.
  std::vector<int> watched_;
  std::vector<std::string> gpus_;
  bool selection_recorded_ = false;

  std::optional<Claim> claim_;
  std::optional<RunLock> lock_;
  std::vector<AppliedLock> adopted_;

  LingeringMemory lingering_;
  /// Just before CMD started.
  Time prepared_at_;
  bool watching_ = false;
  bool loss_recorded_ = false;
  std::set<std::string> hung_gpus_;
};

std::unique_ptr<Site> make_node_site(const RunContext& run);

}  // namespace gputare
