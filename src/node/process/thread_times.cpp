#include "node/process/thread_times.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <iterator>

#include "base/text.hpp"
#include "node/process/procfs.hpp"

namespace gputare {
namespace {

/// The weight that earlier threads keep, at each read, in the guess at those that were not seen.
constexpr double memory_of_passers = 0.8;
/// This much time is added to the estimate's divisor, so that the first moments of a single thread decide
/// nothing.
constexpr Seconds least_passers_time = 5ms;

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

std::optional<Seconds> cpu_clock_of(int pid) {
  clockid_t clock{};
  timespec time{};
  if (::clock_getcpuclockid(pid, &clock) != 0 || ::clock_gettime(clock, &time) != 0) return std::nullopt;
  return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

ThreadTimes::ThreadTimes(int supervisor_pid)
    : supervisor_pid_(supervisor_pid), leads_children_(time_of_leads_children()) {}

bool ThreadTimes::are_kept() { return read_schedstat("/proc/self/schedstat").has_value(); }

Seconds ThreadTimes::time_of_leads_children() const {
  const auto stat = read_stat("/proc", supervisor_pid_);
  return stat ? stat->cpu_time - cpu_clock_of(supervisor_pid_).value_or(0s) : 0s;
}

std::vector<ThreadUse> ThreadTimes::update(int pid, Process& process, std::vector<ThreadUse>& passing) {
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
      if (!known) passing.push_back(use);
    }
    living[*id] = {total->ran, total->waited, use};
  }
  for (const auto& [id, ended] : process.threads) passing.push_back(ended.last_use);
  process.threads = std::move(living);
  return uses;
}

ThreadTimes::Reading ThreadTimes::read(const std::set<int>& pids, const std::set<int>& newborn) {
  Reading reading;
  std::vector<ThreadUse> passing;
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
    std::ranges::copy(update(pid, process, passing), std::back_inserter(reading.threads));
    unseen_ += process.family_time;
    if (ran > longest) reading.busiest = pid;
    longest = std::max(longest, ran);
  }
  // A parent gains all of an ended child's time, also the part that has been counted.
  for (const auto& [pid, ended] : processes_) {
    unseen_ -= ended.family_time;
    for (const auto& [id, thread] : ended.threads) passing.push_back(thread.last_use);
  }
  processes_ = std::move(living);
  const Seconds leads_children = time_of_leads_children();
  unseen_ += leads_children - std::exchange(leads_children_, leads_children);
  add_unseen(reading.threads, passing);
  return reading;
}

// A thread takes its wait with it when it ends, and leaves its CPU time. So that time is taken to have cost
// as much waiting as that of the threads that were seen coming and going.
void ThreadTimes::add_unseen(std::vector<ThreadUse>& threads, const std::vector<ThreadUse>& passing) {
  for (const ThreadUse& thread : threads) unseen_ -= thread.ran;
  passers_.ran *= memory_of_passers;
  passers_.waited *= memory_of_passers;
  CpuSet cpus;
  for (const ThreadUse& thread : passing) {
    passers_.ran += thread.ran;
    passers_.waited += thread.waited;
    cpus |= thread.cpus;
  }
  if (cpus.any()) passers_.cpus = cpus;

  if (unseen_ > 0s) {
    threads.push_back({.ran = unseen_,
                       .waited = unseen_ * (passers_.waited / (passers_.ran + least_passers_time)),
                       .cpus = passers_.cpus.any() ? passers_.cpus : CpuSet{}.set(),
                       .is_several = true});
  }
  // Each process has four counters, which lag by up to a step. More than that went to a parent outside.
  const Seconds most_lag = 4 * start_tick * static_cast<double>(processes_.size() + 1);
  unseen_ = std::clamp(unseen_, -most_lag, Seconds{0});
}

}  // namespace gputare
