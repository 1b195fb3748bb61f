#include "node/process/starvation.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <iterator>
#include <unordered_map>

#include "base/text.hpp"
#include "node/process/procfs.hpp"

namespace gputare {
namespace {

/// A thread that only wakes now and then waits far longer than it runs, and holds nothing up.
constexpr double most_loss_per_cpu_time = 10;
/// A benchmark that runs for less of the time than this does not go at the pace of its threads.
constexpr double least_need = 0.02;

struct Contention {
  /// The share of these CPUs' time that other processes took.
  double taken = 0;
  /// The time that was stolen for each second of work.
  double steal_per_work = 0;
};

using TimeByCpus = std::unordered_map<CpuSet, Seconds>;

// Any time that the benchmark's threads may have spent on these CPUs is taken to have been spent there, so
// that no other process is blamed in doubt.
Contention contention_on(const CpuSet& cpus, const CpuInterval& interval, const TimeByCpus& ours) {
  Seconds capacity{0};
  Seconds busy{0};
  Seconds stolen{0};
  for (const auto& [cpu, load] : interval.loads) {
    if (cpu >= cpus.size() || !cpus[cpu]) continue;
    capacity += interval.length * (1 - load.stolen);
    busy += interval.length * load.busy;
    stolen += interval.length * load.stolen;
  }
  if (capacity <= 0s || busy <= 0s) return {};
  Seconds own = interval.watching;
  for (const auto& [theirs, ran] : ours)
    if ((theirs & cpus).any()) own += ran;
  return {std::max(0.0, (busy - own) / capacity), stolen / std::max(busy, own)};
}

// Without the other processes, a thread would have had their share of the time in which it wanted a CPU. The
// rest of its wait was for the benchmark's other threads.
LostTime loss_of(const ThreadUse& thread, const Contention& contention) {
  const Seconds most = thread.ran * most_loss_per_cpu_time;
  return {.to_others = std::min({thread.waited, (thread.ran + thread.waited) * contention.taken, most}),
          .to_steal = std::min(thread.ran * contention.steal_per_work, most)};
}

// The counter also grows for CPUs on which only a cgroup's other processes were held back.
Seconds loss_to_quota(const CpuInterval& interval) {
  Seconds ran{0};
  Seconds busiest{0};
  for (const ThreadUse& thread : interval.threads) {
    ran += thread.ran;
    if (!thread.is_several) busiest = std::max(busiest, thread.ran);
  }
  const Seconds held = std::min(interval.throttled, ran * most_loss_per_cpu_time);
  const Seconds lost = interval.length * (held / std::max(interval.length, ran + held));
  return std::min(lost, std::max(interval.length - busiest, Seconds{0}));
}

/// The weight that earlier threads keep, at each read, in the guess at those that were not seen.
constexpr double short_lived_decay = 0.8;
/// This much time is added to the estimate's divisor, so that the first moments of a single thread decide
/// nothing.
constexpr Seconds least_short_lived_time = 5ms;

// The file reads "RAN WAITED TIMESLICES", with the times in nanoseconds.
std::optional<ThreadUse> read_schedstat(const Path& file) {
  const auto text = read_attribute(file);
  const auto columns = text ? split(*text, ' ') : std::vector<std::string_view>{};
  if (columns.size() < 2) return std::nullopt;
  const auto ran = parse_integer<std::int64_t>(columns[0]);
  const auto waited = parse_integer<std::int64_t>(columns[1]);
  if (!ran || !waited) return std::nullopt;
  return ThreadUse{std::chrono::nanoseconds{*ran}, std::chrono::nanoseconds{*waited}};
}

CpuSet affinity_of(int thread) {
  cpu_set_t allowed;
  CpuSet cpus;
  if (::sched_getaffinity(thread, sizeof allowed, &allowed) != 0) return cpus.set();
  const auto count = static_cast<std::size_t>(CPU_COUNT(&allowed));
  for (std::size_t cpu = 0, found = 0; found < count; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    cpus.set(cpu);
    ++found;
  }
  return cpus;
}

}  // namespace

void LostTime::add(const LostTime& more, double weight) {
  to_others += more.to_others * weight;
  to_steal += more.to_steal * weight;
  to_quota += more.to_quota * weight;
}

LostTime time_lost_in(const CpuInterval& interval) {
  TimeByCpus ours;
  Seconds used{0};
  Seconds wanted{0};
  for (const ThreadUse& thread : interval.threads) {
    ours[thread.cpus] += thread.ran;
    used += thread.ran;
    wanted += thread.ran + thread.waited;
  }
  if (interval.length <= 0s || used < interval.length * least_need) return {};
  std::unordered_map<CpuSet, Contention> contentions;
  for (const auto& [cpus, ran] : ours) contentions[cpus] = contention_on(cpus, interval, ours);

  LostTime together;
  LostTime worst;
  for (const ThreadUse& thread : interval.threads) {
    const LostTime lost = loss_of(thread, contentions[thread.cpus]);
    together.add(lost, interval.length / std::max(interval.length, wanted));
    if (!thread.is_several && lost.total() > worst.total()) worst = lost;
  }
  if (together.total() > worst.total()) worst = together;
  // The kernel counts throttled time as a wait too, and others are free to run in it.
  worst.to_quota = loss_to_quota(interval);
  worst.to_others = std::max(worst.to_others - worst.to_quota, Seconds{0});

  LostTime lost;
  lost.add(worst, interval.length / std::max(interval.length, worst.total()));
  return lost;
}

std::optional<Seconds> cpu_clock_of(int pid) {
  clockid_t clock{};
  timespec time{};
  if (::clock_getcpuclockid(pid, &clock) != 0 || ::clock_gettime(clock, &time) != 0) return std::nullopt;
  return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

ThreadTimes::ThreadTimes(int supervisor_pid)
    : supervisor_pid_(supervisor_pid), supervisors_children_(time_of_supervisors_children()) {}

bool ThreadTimes::are_kept() { return read_schedstat("/proc/self/schedstat").has_value(); }

Seconds ThreadTimes::time_of_supervisors_children() const {
  const auto stat = read_stat("/proc", supervisor_pid_);
  return stat ? stat->cpu_time - cpu_clock_of(supervisor_pid_).value_or(0s) : 0s;
}

std::vector<ThreadUse> ThreadTimes::update(int pid, Process& process, std::vector<ThreadUse>& short_lived) {
  if (const auto stat = read_stat("/proc", pid)) process.family_time = stat->cpu_time;
  std::vector<ThreadUse> uses;
  std::map<int, Thread> living;
  const std::string tasks = fmt::format("/proc/{}/task", pid);
  for (const auto& name : list_folder(tasks).value_or(std::vector<std::string>{})) {
    const auto id = parse_integer<int>(name);
    const auto total = read_schedstat(fmt::format("{}/{}/schedstat", tasks, name));
    if (!id || !total) continue;
    const auto known = process.threads.extract(*id);
    const Thread before = known ? known.mapped() : Thread{};
    ThreadUse use{total->ran - before.ran, total->waited - before.waited};
    if (use.ran <= 0s || use.waited < 0s) use = {};
    if (use.ran > 0s) {
      use.cpus = affinity_of(*id);
      uses.push_back(use);
      if (!known) short_lived.push_back(use);
    }
    living[*id] = {total->ran, total->waited, use};
  }
  for (const auto& [id, ended] : process.threads) short_lived.push_back(ended.last_use);
  process.threads = std::move(living);
  return uses;
}

ThreadTimes::Activity ThreadTimes::read(const std::set<int>& pids, const std::set<int>& newborn) {
  Activity activity;
  std::vector<ThreadUse> short_lived;
  std::map<int, Process> living;
  Seconds longest{0};
  for (const int pid : pids) {
    const auto clock = cpu_clock_of(pid);
    if (!clock) continue;
    auto known = processes_.extract(pid);
    Process& process = living[pid] = known ? std::move(known.mapped()) : Process{};
    const Seconds ran = *clock - std::exchange(process.clock, *clock);
    if (ran == 0s) continue;
    if (!known && !newborn.contains(pid)) {
      std::vector<ThreadUse> before_our_time;
      update(pid, process, before_our_time);
      continue;
    }
    unseen_ -= process.family_time;
    std::ranges::copy(update(pid, process, short_lived), std::back_inserter(activity.threads));
    unseen_ += process.family_time;
    if (ran > longest) activity.busiest = pid;
    longest = std::max(longest, ran);
  }
  // A parent gains all of an ended child's time, also the part that has been counted.
  for (const auto& [pid, ended] : processes_) {
    unseen_ -= ended.family_time;
    for (const auto& [id, thread] : ended.threads) short_lived.push_back(thread.last_use);
  }
  processes_ = std::move(living);
  const Seconds supervisors_children = time_of_supervisors_children();
  unseen_ += supervisors_children - std::exchange(supervisors_children_, supervisors_children);
  add_unseen(activity.threads, short_lived);
  return activity;
}

// A thread takes its wait with it when it ends, and leaves its CPU time. So that time is taken to have cost
// as much waiting as that of the threads that were seen coming and going.
void ThreadTimes::add_unseen(std::vector<ThreadUse>& threads, const std::vector<ThreadUse>& short_lived) {
  for (const ThreadUse& thread : threads) unseen_ -= thread.ran;
  short_lived_.ran *= short_lived_decay;
  short_lived_.waited *= short_lived_decay;
  CpuSet cpus;
  for (const ThreadUse& thread : short_lived) {
    short_lived_.ran += thread.ran;
    short_lived_.waited += thread.waited;
    cpus |= thread.cpus;
  }
  if (cpus.any()) short_lived_.cpus = cpus;

  if (unseen_ > 0s) {
    threads.push_back(
        {.ran = unseen_,
         .waited = unseen_ * (short_lived_.waited / (short_lived_.ran + least_short_lived_time)),
         .cpus = short_lived_.cpus.any() ? short_lived_.cpus : CpuSet{}.set(),
         .is_several = true});
  }
  // Each process has four counters, which lag by up to a step. More than that went to a parent outside.
  const Seconds most_lag = 4 * start_tick * static_cast<double>(processes_.size() + 1);
  unseen_ = std::clamp(unseen_, -most_lag, Seconds{0});
}

}  // namespace gputare
