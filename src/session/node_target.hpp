#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "session/lingering.hpp"
#include "session/lock/run_lock.hpp"
#include "session/queue/hold_watch.hpp"
#include "session/queue/reservation.hpp"
#include "session/target.hpp"

namespace gputare {

/// What a lead has on its node. A single run has its own, and the runs of a series share one.
struct Tenure {
  std::string node;
  /// Set once the agent is open. With --any, the first gate narrows it.
  std::optional<Selection> selection;
  std::optional<Claim> claim;
  std::optional<RunLock> lock;
  /// Why the settings were refused, where --lock-optional has gone on without them.
  std::optional<Error> refusal;
  /// Of a lease that does not work.
  bool has_warned = false;
};

/// This node, through the lead's own agent.
class NodeSite final : public Site {
 public:
  /// The lease and the lock of a `shared` tenure outlast the run: its owner ends them.
  explicit NodeSite(RunContext run, Tenure* shared = nullptr);
  ~NodeSite() override;
  NodeSite(const NodeSite&) = delete;
  NodeSite& operator=(const NodeSite&) = delete;

  Result<> open() override;
  Result<GateEnded> wait(Time start) override;
  Result<> prepare() override;
  [[nodiscard]] std::vector<VariableChange> environment() const override;
  void tend() override;
  bool is_needed_by_others() override { return tenure_.claim->siblings().is_needed(); }
  void look_again(ProcessId command) override;
  void release() override;
  void conclude(const Summary& summary) override;

 private:
  void take(const Event& event);
  void record(Event::Body body) const;
  void record_selection();
  [[nodiscard]] bool is_shared() const { return &tenure_ != &own_tenure_; }
  Result<> choose();
  Result<> lock();
  void remark_on_earlier_locks(std::vector<AppliedLock> locks) const;
  Result<Locked> lock_or_go_without(const std::vector<std::string>& gpus);
  Result<Locked> make_settings(const std::vector<std::string>& gpus);
  [[nodiscard]] Watch plain_watch() const;
  /// While CMD runs, its threads and the node's other GPUs are looked at too.
  [[nodiscard]] Watch run_watch() const;
  void check_adopted_locks();
  void give_way(const Error& cause);
  void pump_while(const std::function<bool()>& condition, Time deadline);

  RunContext run_;
  Tenure own_tenure_;
  Tenure& tenure_;
  /// Those of the selection that no sibling task watches, and their UUIDs.
  std::vector<int> watched_;
  std::vector<std::string> gpus_;
  bool selection_recorded_ = false;

  std::vector<AppliedLock> adopted_;

  /// Set from just before CMD starts, until the hold is over.
  std::optional<HoldWatch> hold_;
  LingeringMemory lingering_;
  /// Just before CMD started.
  Time prepared_at_;
  bool watching_ = false;
  bool loss_recorded_ = false;
  std::set<std::string> hung_gpus_;
};

std::unique_ptr<Site> make_node_site(const RunContext& run);

}  // namespace gputare
