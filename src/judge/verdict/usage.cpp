#include "judge/verdict/usage.hpp"

namespace gputare {
namespace {

/// Less than any GPU context takes.
constexpr Bytes least_rise = mebibytes(64);
constexpr Ratio least_busy = percent(5);

}  // namespace

void Usage::add(const Tick& tick) {
  const Sample& sample = tick.sample;
  const bool busy = sample.busy && *sample.busy > least_busy;
  if (tick.period == Period::before) {
    if (sample.memory_used) opening_memory_ = *sample.memory_used;
    opened_busy_ = busy;
    return;
  }
  const bool raised =
      sample.memory_used && opening_memory_ && *sample.memory_used - *opening_memory_ > least_rise;
  stirred_ = stirred_ || raised || (busy && !opened_busy_);
  if (!raised) raised_.reset();
  if (raised && sample.process_count) {
    extend(raised_, tick.at);
    raised_for_long_ = raised_for_long_ || raised_->length() > gpu_.node.list_interval / 2;
  }
}

void Usage::add(std::span<const RosterEntry> occupants) {
  for (const RosterEntry& entry : occupants) {
    // It came while none of our processes had the device open, such as after the benchmark proper.
    const bool is_a_neighbour = entry.is_unresolved_newcomer() && !entry.met_a_holder;
    if (entry.owner == Owner::ours || entry.presumed_ours) {
      ours_listed_ = true;
    } else if (entry.owner == Owner::unknown && !entry.predates_command && !is_a_neighbour) {
      untraced_listed_ = true;
    } else {
      others_listed_ = true;
    }
  }
}

Use Usage::use() const {
  if (ours_listed_) return Use::used;
  const Coverage& lists = gpu_.coverage(Needed::processes);
  if (untraced_listed_ || !lists.had_value() || lists.gaps()) return Use::unsure;
  // Our own processes are always listed, so memory that outlasts two lists without them is another's.
  return stirred_ && !others_listed_ && !raised_for_long_ ? Use::glimpsed : Use::unused;
}

}  // namespace gputare
