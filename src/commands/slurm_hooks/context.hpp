#pragma once

#include <algorithm>

#include "commands/slurm_hooks/job.hpp"
#include "commands/slurm_hooks/outcome.hpp"
#include "session/client/supervisor.hpp"

namespace gputare::hooks {

/// What the steps of a hook share. All of it outlives them.
struct Context {
  Hook hook;
  const Job& job;
  const Options& options;
  Supervisor& supervisor;
  Progress& progress;
  /// It moves while the driver starts.
  const Time& deadline;

  [[nodiscard]] Seconds time_left() const { return std::max<Seconds>(deadline - BootClock::now(), 0s); }
};

}  // namespace gputare::hooks
