#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "session/leftovers.hpp"
#include "session/lock/run_lock.hpp"
#include "session/queue/holds.hpp"
#include "session/queue/reservation.hpp"
#include "session/target.hpp"

namespace gputare {

/// The GPUs, the lease and the lock that a supervisor has on its node. A single run has its own session, and
/// the runs of a series share one.
struct NodeSession {
  std::string node;
  /// Set once the agent is open. With --any, the first gate narrows it.
  std::optional<Selection> selection;
  std::optional<Reservation> reservation;
  std::optional<RunLock> lock;
  /// Why the settings were refused, where --lock-optional has gone on without them.
  std::optional<Error> refusal;
  /// Whether the user has been warned that the lease does not work.
  bool has_warned = false;
};

/// The target of a run on this node, which is reached through the supervisor's own agent.
class NodeTarget final : public Target {
 public:
  /// The lease and the lock of a `shared` session outlast the run, and the session's owner ends them.
  explicit NodeTarget(TargetContext run, NodeSession* shared = nullptr);
  ~NodeTarget() override;
  NodeTarget(const NodeTarget&) = delete;
  NodeTarget& operator=(const NodeTarget&) = delete;

  Result<> open() override;
  Result<GateEnded> wait(Time start) override;
  Result<> prepare() override;
  [[nodiscard]] std::vector<VariableChange> environment() const override;
  void on_tick() override;
  void look(LookNow wanted) override { run_.supervisor.send(wanted); }
  [[nodiscard]] GateEnded check_gate(ProcessId command) const override;
  bool is_needed_by_others() override { return node_session_.reservation->siblings().is_needed(); }
  [[nodiscard]] bool has_onlookers() const override {
    return node_session_.reservation && node_session_.reservation->has_onlookers();
  }
  void share(const std::optional<SoFar>& so_far) override { node_session_.reservation->share(so_far); }
  void take_last_snapshot(ProcessId command) override;
  void release() override;
  void conclude(const Summary& summary) override;

 private:
  void take(const Event& event);
  void record(Event::Body body) const;
  void record_selection();
  [[nodiscard]] bool is_shared() const { return &node_session_ != &own_node_session_; }
  Result<> choose();
  Result<> lock();
  void remark_on_earlier_locks(std::vector<AppliedLock> locks) const;
  Result<Locked> lock_or_go_without(const std::vector<std::string>& gpus);
  Result<Locked> make_settings(const std::vector<std::string>& gpus);
  [[nodiscard]] Watch plain_watch() const;
  /// The watch while CMD runs, which also covers CMD's threads and the node's other GPUs.
  [[nodiscard]] Watch run_watch() const;
  [[nodiscard]] RunIdentity identity_of(ProcessId command) const;
  void check_adopted_locks();
  void give_way(const Error& cause);
  void poll_while(const std::function<bool()>& condition, Time deadline);

  TargetContext run_;
  NodeSession own_node_session_;
  NodeSession& node_session_;
  /// The indexes and the UUIDs of the selected GPUs that no sibling task watches.
  std::vector<int> watched_;
  std::vector<std::string> gpus_;
  bool selection_recorded_ = false;

  std::vector<AppliedLock> adopted_;

  /// Set from just before CMD starts, until the hold is over.
  std::optional<HoldWatch> hold_;
  LingeringMemory lingering_;
  /// The time just before CMD started.
  Time prepared_at_;
  bool watching_ = false;
  bool loss_recorded_ = false;
  std::set<std::string> hung_gpus_;
  Subscription events_;
};

std::unique_ptr<Target> make_node_target(const TargetContext& run);

}  // namespace gputare
