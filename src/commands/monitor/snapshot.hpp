#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "commands/monitor/job_cache.hpp"
#include "commands/monitor/latest_state.hpp"
#include "record/model/hold.hpp"

namespace gputare::monitor {

/// A job, a container or a user on one GPU.
struct Holder {
  /// Labels by name, some of them empty. Holders of one kind have the same names, in one order.
  std::vector<std::pair<std::string_view, std::string>> attributes;
  /// Both are missing while the GPU's process list is.
  Reading<double> processes;
  Reading<double> memory;
  /// Jobs only: Slurm has given it this GPU.
  bool allocated = false;
};

struct GpuSnapshot {
  const Watched* watched = nullptr;
  /// Its last sample is too old, or there is none.
  bool stale = false;
  std::optional<std::string> driver_version;
  std::vector<Holder> jobs;
  std::vector<Holder> containers;
  std::vector<Holder> users;

  /// Its readings may be shown.
  [[nodiscard]] bool is_up() const { return !stale && watched->is_present(); }
};

/// All that a page shows. It points into a `LatestState`.
struct Snapshot {
  Time time;
  Seconds unix_time{0};
  Seconds refresh{0};
  bool agent_up = false;
  int agent_restarts = 0;
  Hello hello;
  std::vector<GpuSnapshot> gpus;
  /// Oldest first.
  std::vector<Hold> holds;

  [[nodiscard]] double to_unix(Time moment) const;
};

/// Finds the GPU's holders. Where its list is stale or has failed, only Slurm's word remains.
GpuSnapshot snapshot_of(const Watched& gpu, bool stale, const Hello& hello, const JobCache& jobs);

}  // namespace gputare::monitor
