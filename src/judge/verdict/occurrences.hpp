#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "judge/verdict/window.hpp"
#include "record/model/process.hpp"

// Separate disturbances are separate findings, so a rule keeps the times of each. Those times enclose the
// disturbance: they run from the last reading before it to the first reading after it.

namespace gputare {

struct Occurrence {
  Span span;
  /// How much of `span` the disturbance is taken to have lasted.
  Seconds time{0};
  /// The least and the most of some reading during it, if the rule gives one.
  double least = 0;
  double most = 0;
};

/// The times at which one kind of disturbance was seen, in order and in bounded memory.
class Occurrences {
 public:
  /// A GPU's reasons and counters come and go while it is held down, so by default a pause of a second ends
  /// nothing.
  Occurrences() = default;
  explicit Occurrences(Seconds longest_pause) : longest_pause_(longest_pause) {}

  void add(const Occurrence& more) {
    if (all_.empty()) return all_.push_back(more);
    const bool goes_on = more.span.first >= all_.back().span.first &&
                         more.span.first <= all_.back().span.last + longest_pause_;
    goes_on ? join(all_.back(), more) : insert(more);
  }
  void add(Span span, Seconds time = 0s) { add({span, time}); }
  void add(const Occurrences& others);
  /// Takes each of a series of readings. `step` leads from the previous reading to this one.
  void follow(Span step, bool is_seen, Seconds time = 0s) {
    if (is_seen || was_seen_) add(step, is_seen ? time : 0s);
    was_seen_ = is_seen;
  }
  void clear() { all_.clear(); }

  [[nodiscard]] bool empty() const { return all_.empty(); }
  [[nodiscard]] std::size_t size() const { return all_.size(); }
  [[nodiscard]] auto begin() const { return all_.begin(); }
  [[nodiscard]] auto end() const { return all_.end(); }
  [[nodiscard]] bool overlaps(Span span) const;
  /// From the start of the first to the end of the last.
  [[nodiscard]] std::optional<Span> whole() const;

 private:
  static void join(Occurrence& known, const Occurrence& more) {
    known = {{min_time(known.span.first, more.span.first), max_time(known.span.last, more.span.last)},
             known.time + more.time,
             std::min(known.least, more.least),
             std::max(known.most, more.most)};
  }
  void insert(const Occurrence& more);

  Seconds longest_pause_ = 1s;
  std::vector<Occurrence> all_;
  bool was_seen_ = false;
};

/// An unbroken row of process lists that had some process of one kind.
struct Visit {
  /// The first of those processes, with the most memory that it held.
  GpuProcess process;
  Span span;
  bool has_company = false;
  bool predates_command = false;
};

class Visits {
 public:
  /// A visit that overlaps an earlier one joins it.
  void add(const Visit& more);
  void add(const Visits& others);
  /// Call this after each list's visits have been added. `step` leads from the previous list to this one.
  void end_absent(Span step);
  void forget(const ProcessId& process);

  [[nodiscard]] std::span<const Visit> all() const { return all_; }
  /// All visits as one. There must be some.
  [[nodiscard]] Visit together() const;

 private:
  std::vector<Visit> all_;
};

}  // namespace gputare
