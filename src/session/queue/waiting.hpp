#pragma once

#include <functional>
#include <vector>

#include "judge/gate/gate.hpp"
#include "session/client/supervisor.hpp"
#include "session/queue/reservation.hpp"

namespace gputare {

/// How long one driver call may take on the way to the gate: a short --wait-timeout shortens it.
Seconds gate_patience(const Options& options);

struct WaitOrder {
  /// Indexes. All are needed or, with --any, that many of them.
  std::vector<int> candidates;
  /// The wait counts from here.
  Time start;
  /// If empty, progress goes to standard error.
  std::function<void(const GateStatus&)> on_progress;
  /// Whoever has called gputare may be at work on the GPUs. Under `gputare start` that goes without saying.
  bool callers_work = false;
};

struct Admission {
  GateEnded gate;
  /// The GPUs that are leased and ready, which leaves out those that a sibling task watches; the candidates,
  /// if the gate stayed shut.
  std::vector<int> indexes;
};

/// Queues and watches until enough GPUs are leased and ready, or the time is up.
/// An error means that nobody can tell: a lost GPU, a hung driver, an interruption.
Result<Admission> wait_at_gate(Supervisor& supervisor, Reservation& reservation, const Options& options,
                               const WaitOrder& order);

/// --no-wait: leases the GPUs if they happen to be free.
Admission skip_the_gate(Supervisor& supervisor, Reservation& reservation, const Options& options,
                        const std::vector<int>& candidates);

}  // namespace gputare
