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
  /// The indexes of the GPUs. All are needed or, with --any, that many of them.
  std::vector<int> candidates;
  /// The wait counts from here.
  Time start;
  /// Gets what is in the way. If it is empty, progress goes to standard error.
  std::function<void(const GateStatus&)> on_progress;
  /// The processes that called gputare may be at work on the GPUs. `gputare start` always implies this.
  bool callers_work = false;
};

struct Admission {
  GateEnded gate;
  /// The GPUs that are leased and ready, without those that a sibling task watches. If the gate stayed shut,
  /// these are the candidates.
  std::vector<int> indexes;
};

/// Queues and watches until enough GPUs are leased and ready, or the time is up. An error, such as a lost
/// GPU, a hung driver or an interruption, means that nobody can tell whether they are ready.
Result<Admission> wait_at_gate(Supervisor& supervisor, Reservation& reservation, const Options& options,
                               const WaitOrder& order);

/// Does what --no-wait asks, and leases the GPUs only if they happen to be free.
Admission skip_the_gate(Supervisor& supervisor, Reservation& reservation, const Options& options,
                        const std::vector<int>& candidates);

}  // namespace gputare
