#pragma once

#include <map>

#include "base/os/files.hpp"
#include "node/process/starvation.hpp"
#include "record/model/event.hpp"

namespace gputare {

HostSampled sample_host(const Path& procfs, const Path& sysfs);

/// One CPU's counters in /proc/stat.
struct CpuTicks {
  double busy = 0;
  double idle = 0;
  double stolen = 0;
};
using CpuTicksByCpu = std::map<std::size_t, CpuTicks>;

CpuTicksByCpu read_cpu_ticks(const Path& procfs);
std::map<std::size_t, CpuLoad> loads_between(const CpuTicksByCpu& earlier, const CpuTicksByCpu& later);

/// How long each cgroup's own CPU quota has held it back.
using ThrottledTimes = std::map<Path, Seconds>;

/// Reads the throttled times of a process's cgroup and of those above it, since any may have a quota.
/// `process` is the process's folder in /proc.
ThrottledTimes throttled_times(const Path& process, const Path& sysfs);

std::string host_name();

/// Slurm's name for this node, where we were started by its slurmd; else the host's.
std::string node_name();

}  // namespace gputare
