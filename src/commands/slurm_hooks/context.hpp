#pragma once

#include <algorithm>

#include "commands/slurm_hooks/job.hpp"
#include "commands/slurm_hooks/options.hpp"
#include "commands/slurm_hooks/report.hpp"
#include "session/client/supervisor.hpp"

namespace gputare::hooks {

/// What the steps of a hook share. Everything that it refers to outlives the steps.
struct HookContext {
  Hook hook;
  const Job& job;
  const HookOptions& options;
  Supervisor& supervisor;
  ReportBuilder& progress;
  /// The deadline moves later while the driver starts.
  const Time& deadline;

  [[nodiscard]] Seconds time_left() const { return std::max<Seconds>(deadline - BootClock::now(), 0s); }
};

}  // namespace gputare::hooks
