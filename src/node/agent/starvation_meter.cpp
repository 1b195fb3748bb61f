#include "node/agent/starvation_meter.hpp"

#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "judge/ownership/ownership.hpp"

namespace gputare {
namespace {

/// The kernel counts a CPU's time in steps of 10 ms, so a shorter interval would be mostly noise.
constexpr Seconds shortest_cpu_interval = 200ms;
/// This is a little under the interval of the heartbeats, at which the meter is ticked.
constexpr Seconds usual_cpu_interval = 450ms;
/// The time that threads lose after their last read is only estimated, which matters in a run as short as
/// this.
constexpr Seconds short_run = 4s;
constexpr Seconds longest_cpu_interval = 10s;
/// The pause after a read is this many times the read's cost, so reading takes at most 0.5% of a CPU.
constexpr double rest_per_cost = 200;

Seconds own_thread_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

std::optional<int> own_stepd() {
  for (const ProcessStat& process : read_lineage("/proc", ::getppid()))
    if (process.name.starts_with("slurmstepd")) return process.id.pid;
  return std::nullopt;
}

}  // namespace

StarvationMeter::StarvationMeter(const Open& setup, const Watch& watch, HostPaths paths, Time now)
    : paths_(std::move(paths)),
      supervisor_pid_(setup.supervisor_pid),
      policy_{.own = watch.own},
      family_(setup.supervisor_pid, environment_variable("SLURM_JOB_ID")),
      threads_(setup.supervisor_pid),
      ticks_(read_cpu_ticks(paths_.procfs)),
      started_(now),
      read_at_(now),
      due_(after(now, usual_cpu_interval)) {
  if (setup.parent_pid) family_.adopt(*setup.parent_pid);
  if (const auto stepd = watch.has_siblings ? own_stepd() : std::nullopt) family_.adopt(*stepd);
  threads_.read(members(), {});
  take_throttled_time(std::nullopt);
  take_watching_time();
}

std::set<int> StarvationMeter::members() const {
  std::set<int> pids = family_.members();
  pids.erase(supervisor_pid_);
  pids.erase(::getpid());
  return pids;
}

void StarvationMeter::consider(const ProcessesListed& listed) {
  for (const GpuProcess& process : listed.processes) {
    // With --procfs, the PID may mean another process in the agent's own /proc.
    if (!process.facts || identify(process.facts->id.pid) != process.facts->id) continue;
    const bool in_our_container = !listed.own_clients.empty() && process.facts->container &&
                                  process.facts->id > identify(supervisor_pid_);
    if (in_our_container || owner_of(process, policy_, nullptr, false) == Owner::ours)
      family_.adopt(process.facts->id.pid);
  }
}

void StarvationMeter::tick(Time now, bool is_about_to_be_posted) {
  if (now < due_ || (!is_about_to_be_posted && now - started_ > short_run)) return;
  const Seconds before = own_thread_time();
  read(now);
  const Seconds cost = own_thread_time() - before;
  due_ = after(now, std::clamp(cost * rest_per_cost, usual_cpu_interval, longest_cpu_interval));
}

void StarvationMeter::read(Time now) {
  if (now - read_at_ < shortest_cpu_interval) return;
  const std::set<int> born = family_.refresh();
  auto [threads, busiest] = threads_.read(members(), born);
  CpuTicksByCpu ticks = read_cpu_ticks(paths_.procfs);
  lost_.add(time_lost_in({.length = now - read_at_,
                          .threads = std::move(threads),
                          .watching = take_watching_time(),
                          .loads = loads_between(ticks_, ticks),
                          .throttled = take_throttled_time(busiest)}));
  ticks_ = std::move(ticks);
  read_at_ = now;
}

// CMD starts in the agent's cgroup, and may move to one of its own. The cgroup that throttled it longest
// counts.
Seconds StarvationMeter::take_throttled_time(std::optional<int> busiest) {
  ThrottledTimes times =
      throttled_times(Path{"/proc"} / std::to_string(busiest.value_or(supervisor_pid_)), "/sys");
  if (paths_.sysfs != "/sys") times.merge(throttled_times(paths_.procfs / "self", paths_.sysfs));
  Seconds longest{0};
  for (const auto& [cgroup, time] : times)
    if (const auto earlier = throttled_.find(cgroup); earlier != throttled_.end())
      longest = std::max(longest, time - earlier->second);
  throttled_ = std::move(times);
  return longest;
}

Seconds StarvationMeter::take_watching_time() {
  const Seconds total = cpu_clock_of(supervisor_pid_).value_or(0s) + cpu_clock_of(::getpid()).value_or(0s);
  return total - std::exchange(watching_time_, total);
}

void StarvationMeter::add_to(HostSampled& host) const {
  host.lost_to_others = lost_.to_others;
  host.lost_to_steal = lost_.to_steal;
  host.lost_to_quota = lost_.to_quota;
}

}  // namespace gputare
