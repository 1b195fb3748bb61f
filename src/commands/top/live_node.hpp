#pragma once

#include <map>
#include <vector>

#include "commands/top/feed.hpp"
#include "judge/gate/readiness.hpp"
#include "session/client/supervisor.hpp"
#include "session/queue/reservation.hpp"

namespace gputare::top {

/// The time between samples: --interval if it was typed, since a config file's is meant for runs.
Seconds interval_of(const TypedOptions& typed);

/// The time that one column of a history covers, at this pace.
Seconds column_for(Seconds interval);

/// This node's GPUs, as its agent and its leases show them. It judges them as the gate of `gputare wait`
/// would, and neither queues for them nor changes them.
class LiveNode final : public Feed {
 public:
  enum class Scope { all_gpus, gpus_of_the_job };

  LiveNode(Supervisor& supervisor, const Options& options, Seconds interval);

  /// Starts the agent and its sampling. With `is_in_a_hurry` it waits only briefly for a GPU, which it tries
  /// again later.
  Result<> open(Scope scope, bool is_in_a_hurry);

  [[nodiscard]] Time due() const override { return due_; }
  Scene scene() override;

 private:
  struct Followed {
    std::vector<Point> history;
    MemoryTrend trend;
  };

  Result<> watch_chosen_gpus();
  void reopen_if_due();
  void take(const GpuState& gpu);
  [[nodiscard]] bool tell_of_silence(const GpuState& gpu, GpuView& row, NodeView& node) const;
  [[nodiscard]] bool tell_of_claims(const GpuState& gpu, GpuView& row, NodeView& node) const;
  void tell_of_run(const SeenTicket& run, GpuView& row, NodeView& node) const;
  void tell_of_readiness(const GpuState& gpu, GpuView& row, NodeView& node) const;

  Supervisor& supervisor_;
  const Options& options_;
  Seconds interval_;
  RunIdentity identity_;
  Reservation onlooker_;
  WaiterFlag wish_for_verdicts_;
  /// The GPUs that are shown, by index.
  std::map<int, Followed> followed_;
  Scope scope_ = Scope::all_gpus;
  Time opened_at_;
  Seconds pause_before_reopening_;
  bool is_reopening_ = false;
  /// Why no GPU could be chosen after the last reopening.
  std::optional<Error> choice_error_;
  Time shown_at_;
  Time due_;
  Subscription events_;
};

}  // namespace gputare::top
