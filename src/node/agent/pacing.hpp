#pragma once

#include <array>
#include <optional>

#include "base/time.hpp"
#include "record/model/event.hpp"

namespace gputare {

/// Says when a recurring driver call is next due. It backs off while the call is slow, since calls hold a
/// lock that the benchmark needs too, and it never catches up in a burst.
class Pace {
 public:
  /// Starts anew, with the first call due at `start`, or at once.
  void restart(Seconds interval, Time start = {});

  [[nodiscard]] Time due() const { return due_; }
  /// The shortest period that the call's cost allows.
  [[nodiscard]] Seconds least_period() const;
  /// Whether the call's cost would allow another call now, whatever the interval.
  [[nodiscard]] bool rested(Time now) const { return now >= rested_at(); }
  [[nodiscard]] Time rested_at() const { return after(last_start_, least_period()); }

  void done(Time start, Time end);

 private:
  Seconds interval_{0};
  Time due_;
  Time last_start_;
  /// The durations of the last few calls. The shortest is the call's cost, and the rest is the host's
  /// scheduler.
  std::array<Seconds, 3> costs_{};
};

/// Allows something a few times in a row, and seldom in the long run.
class Allowance {
 public:
  bool take(Time now);

 private:
  Time spent_until_;
};

/// Decides when the processes of a GPU that the run does not watch are worth listing. A list is costly and
/// memory is cheap to read, and no process comes without memory.
class ListTrigger {
 public:
  bool list_is_due(const Reading<Bytes>& used, Time now);

 private:
  std::optional<Time> listed_at_;
  /// The least memory in use since the use last grew.
  std::optional<Bytes> lowest_;
  int lists_owed_ = 0;
  Allowance allowance_;
};

/// Keeps only each process's identity and size. The processes are mostly other people's, whose arguments do
/// not belong in the record.
ProcessesListed only_identities(ProcessesListed listed, Vendor vendor);

bool differ_in_more_than_sizes(ProcessesListed earlier, const ProcessesListed& later);

}  // namespace gputare
