#include "node/process/starvation.hpp"

#include <algorithm>
#include <unordered_map>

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

}  // namespace gputare
