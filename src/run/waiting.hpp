#pragma once

#include <vector>

#include "run/lead.hpp"

namespace gputare {

/// How long one driver call may take on the way to the gate: a short --wait-timeout shortens it.
Seconds gate_patience(const Options& options);

/// Watches until the chosen GPUs are ready or the time is up, showing progress. The wait counts from `start`.
/// An error means that nobody can tell: a lost GPU, a hung driver, an interruption.
Result<GateEnded> wait_at_gate(Lead& lead, const std::vector<int>& chosen, const Options& options,
                               Time start);

}  // namespace gputare
