#include "node/agent/pacing.hpp"

#include <algorithm>

#include "record/model/sample.hpp"

namespace gputare {
namespace {

constexpr Seconds allowance_period = 2s;
constexpr int allowance_burst = 3;

/// This is less than any context takes. HIP keeps a few page tables on every GPU, even on those that it
/// hides.
constexpr Bytes less_than_a_context = mebibytes(16);
/// An occupied GPU is listed at this interval too, since a new process may take just as much memory as
/// another frees.
constexpr Seconds occupied_list_interval = 5s;
constexpr Seconds blind_list_interval = 1s;
/// The memory may show a moment before the process does.
constexpr int lists_after_growth = 2;

}  // namespace

void Pace::restart(Seconds interval, Time start) {
  interval_ = interval;
  due_ = start;
}

Seconds Pace::least_period() const { return back_off(std::ranges::min(costs_)); }

void Pace::done(Time start, Time end) {
  std::shift_right(costs_.begin(), costs_.end(), 1);
  costs_.front() = end - start;
  last_start_ = start;
  const Seconds period = std::max(interval_, least_period());
  // Counting from the due time keeps the rate exact, unless the call came early or very late.
  const bool on_time = start >= due_ && start < after(due_, period / 2);
  due_ = after(on_time ? due_ : start, period);
  if (due_ <= end) due_ = after(end, period);
}

bool Allowance::take(Time now) {
  if (spent_until_ > after(now, allowance_period * (allowance_burst - 1))) return false;
  spent_until_ = after(std::max(spent_until_, now), allowance_period);
  return true;
}

bool ListTrigger::list_is_due(const Reading<Bytes>& used, Time now) {
  const auto has_passed = [&](Seconds interval) { return !listed_at_ || now - *listed_at_ >= interval; };
  bool is_due = !used && has_passed(blind_list_interval);
  if (used) {
    const bool grew = lowest_ && *used - *lowest_ >= less_than_a_context;
    if (grew) lists_owed_ = lists_after_growth;
    if (grew || !lowest_ || *used < *lowest_) lowest_ = *used;
    is_due = (lists_owed_ > 0 && allowance_.take(now)) ||
             (*used >= less_than_a_context && has_passed(occupied_list_interval));
  }
  if (!is_due) return false;
  lists_owed_ = std::max(lists_owed_ - 1, 0);
  listed_at_ = now;
  return true;
}

ProcessesListed only_identities(ProcessesListed listed, Vendor vendor) {
  std::erase_if(listed.processes, [&](const GpuProcess& process) {
    return vendor == Vendor::amd && process.memory && *process.memory < less_than_a_context;
  });
  for (GpuProcess& process : listed.processes) {
    process.busy = {};
    process.evicted_time = {};
    if (!process.facts) continue;
    std::string& command = process.facts.edit().command;
    command.resize(std::min(command.size(), command.find(' ')));
  }
  listed.managed_memory.reset();
  return listed;
}

bool differ_in_more_than_sizes(ProcessesListed earlier, const ProcessesListed& later) {
  for (std::size_t at = 0; at < std::min(earlier.processes.size(), later.processes.size()); ++at)
    earlier.processes[at].memory = later.processes[at].memory;
  return earlier != later;
}

}  // namespace gputare
