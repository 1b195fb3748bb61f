#include "judge/verdict/occurrences.hpp"

#include <algorithm>
#include <iterator>

namespace gputare {
namespace {

// Beyond these numbers, the two that lie closest together count as one.
constexpr std::size_t most_occurrences = 128;
constexpr std::size_t most_visits = 1024;

/// Returns the first of the two neighbours with the shortest pause between them.
auto closest_pair(auto& all) {
  const auto pause_after = [](auto each) { return std::next(each)->span.first - each->span.last; };
  auto best = all.begin();
  for (auto each = all.begin(); std::next(each) != all.end(); ++each)
    if (pause_after(each) < pause_after(best)) best = each;
  return best;
}

void join_visits(Visit& known, const Visit& more) {
  GpuProcess& process = known.process;
  const bool is_the_same = process.facts && more.process.facts
                               ? process.facts->id == more.process.facts->id
                               : process.driver_pid == more.process.driver_pid;
  known.has_company = known.has_company || more.has_company || !is_the_same;
  known.span = {min_time(known.span.first, more.span.first), max_time(known.span.last, more.span.last)};
  if (!is_the_same) return;
  // A container's name may be learnt after its process is first seen.
  if (process.facts && more.process.facts && process.facts->container != more.process.facts->container)
    process.facts.edit().container = more.process.facts->container;
  if (more.process.memory && *more.process.memory > process.memory.value_or(Bytes{0}))
    process.memory = more.process.memory;
}

}  // namespace

[[gnu::noinline]] void Occurrences::insert(const Occurrence& more) {
  const auto first = std::ranges::partition_point(
      all_, [&](const Occurrence& each) { return each.span.last + longest_pause_ < more.span.first; });
  Occurrence joined = more;
  auto last = first;
  for (; last != all_.end() && last->span.first <= more.span.last + longest_pause_; ++last)
    join(joined, *last);
  all_.insert(all_.erase(first, last), joined);
  if (all_.size() <= most_occurrences) return;
  const auto pair = closest_pair(all_);
  join(*pair, *std::next(pair));
  all_.erase(std::next(pair));
}

void Occurrences::add(const Occurrences& others) {
  for (const Occurrence& each : others) add(each);
}

bool Occurrences::overlaps(Span span) const {
  return std::ranges::any_of(all_,
                             [&](const Occurrence& each) { return span.within(each.span).length() > 0s; });
}

std::optional<Span> Occurrences::whole() const {
  if (all_.empty()) return std::nullopt;
  return Span{all_.front().span.first, all_.back().span.last};
}

void Visits::add(const Visit& more) {
  auto known =
      std::ranges::partition_point(all_, [&](const Visit& each) { return each.span.last < more.span.first; });
  if (known != all_.end() && known->span.first <= more.span.last) {
    join_visits(*known, more);
    for (; std::next(known) != all_.end() && std::next(known)->span.first <= known->span.last;
         all_.erase(std::next(known)))
      join_visits(*known, *std::next(known));
    return;
  }
  all_.insert(known, more);
  if (all_.size() <= most_visits) return;
  const auto pair = closest_pair(all_);
  join_visits(*pair, *std::next(pair));
  all_.erase(std::next(pair));
}

void Visits::add(const Visits& others) {
  for (const Visit& each : others.all_) add(each);
}

// The visit ends just short of this list, so that one which the next list shows stays apart from it.
void Visits::end_absent(Span step) {
  if (!all_.empty() && all_.back().span.last == step.first && step.last > step.first)
    all_.back().span.last = max_time(step.first, step.last - 100ns);
}

void Visits::forget(const ProcessId& process) {
  std::erase_if(all_,
                [&](const Visit& each) { return each.process.facts && each.process.facts->id == process; });
}

Visit Visits::together() const {
  Visit all = all_.front();
  for (const Visit& each : all_) join_visits(all, each);
  return all;
}

}  // namespace gputare
