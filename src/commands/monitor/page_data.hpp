#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "commands/monitor/job_cache.hpp"
#include "commands/monitor/readings.hpp"
#include "record/model/hold.hpp"

namespace gputare::monitor {

/// The processes that one job, container or user has on one GPU.
struct ProcessGroup {
  /// The labels, some of them empty. All groups of one kind have the same label names, in the same order.
  std::vector<std::pair<std::string_view, std::string>> attributes;
  /// The count and the memory are missing while the GPU's process list is.
  Reading<double> processes;
  Reading<double> memory;
  /// Whether the group is a job to which Slurm has given this GPU.
  bool allocated = false;
};

struct GpuPageData {
  const GpuState* state = nullptr;
  /// The GPU's last sample is too old, or there is none.
  bool stale = false;
  std::optional<std::string> driver_version;
  std::vector<ProcessGroup> jobs;
  std::vector<ProcessGroup> containers;
  std::vector<ProcessGroup> users;

  /// Whether the GPU's readings may be shown.
  [[nodiscard]] bool is_up() const { return !stale && is_present(*state); }
};

/// All that a page shows. It points into a `NodeState`, which must outlive it.
struct PageData {
  Time time;
  Seconds unix_time{0};
  Seconds refresh{0};
  bool agent_up = false;
  int agent_restarts = 0;
  Hello hello;
  std::vector<GpuPageData> gpus;
  /// The holds on all GPUs, oldest first.
  std::vector<Hold> holds;

  [[nodiscard]] double to_unix(Time moment) const;
};

/// Groups the GPU's processes. Where its process list is stale or has failed, only the jobs from the prolog's
/// files remain.
GpuPageData page_data_of(const GpuState& gpu, bool stale, const Hello& hello, const JobCache& jobs);

}  // namespace gputare::monitor
