#pragma once

#include <optional>
#include <vector>

#include "commands/slurm_hooks/context.hpp"
#include "commands/slurm_hooks/tenants.hpp"
#include "judge/gate/memory_trend.hpp"

namespace gputare::hooks {

/// How one of the job's GPUs stands.
struct GpuCheck {
  struct Line {
    std::optional<HookCondition> condition;
    Error text;
  };

  std::vector<Line> lines;
  /// In the epilog: the job's processes that are on it. Each has its `facts`.
  std::vector<GpuProcess> leftovers;
  /// Something is wrong that this hook should wait out.
  bool may_clear = false;
};

/// The gate's check of its latest sample, less what is the job's own doing, or that of a job beside it.
GpuCheck check_gpu(const Context& context, const GpuState& gpu, const MemoryTrend& trend,
                   const Devices& devices, Tenants& tenants);

}  // namespace gputare::hooks
