#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "base/reading.hpp"
#include "judge/verdict/occurrences.hpp"
#include "judge/verdict/window.hpp"
#include "record/model/thresholds.hpp"

namespace gputare {

/// How much of the window one kind of reading covers, on one GPU.
class Coverage {
 public:
  struct Pace {
    /// How often the reading is taken.
    Seconds period{0};
    /// How far apart two readings may be when none has failed.
    Seconds patience{0};
    /// How long the readings must stop to count as stalled.
    Seconds stall{0};
    /// Two readings that are no further apart than this need no closer look.
    Seconds on_time = min_time(period + stall / 2, patience);

    /// Whether two readings that are this far apart, with no failed one between them, show a stall.
    [[nodiscard]] bool is_stall(Seconds apart) const;
    /// Whether two readings that are this far apart, with failed ones between them, show a stall.
    [[nodiscard]] bool is_outage(Seconds apart) const;
  };

  /// What the GPU did from its last sample to this one.
  struct Activity {
    bool may_have_worked = true;
    /// This is set if the sample is late, and the GPU is known to have rested meanwhile.
    std::optional<Span> rest;
  };

  /// Stretches without the reading.
  struct Stalls {
    std::optional<Span> when;
    /// Their total length, less the reading's period for each.
    Seconds time{0};
  };

  /// Call this ahead of `add`, for the same sample.
  static void note(std::span<Coverage> all, const Activity& activity, const Pace& pace,
                   const Window& window) {
    if (activity.may_have_worked) {
#pragma GCC unroll 8
      for (Coverage& each : all) each.may_have_worked_ = true;
    }
    if (!activity.rest) return;
    for (Coverage& each : all)
      if (each.last_answer_) each.excuse_rest(*activity.rest, pace, window);
  }

  template <class T>
  void add(Moment at, const Reading<T>& reading, const Pace& pace, const Window& window) {
    if (reading) had_value_ = true;
    if (reading || (!reading.is(Missing::not_read) && is_an_answer(reading.error())))
      add_answer(at, pace, window);
  }
  /// Takes a sample that covers this moment. Call it directly where another reading tells the same as this
  /// one.
  void add_answer(Moment at, const Pace& pace, const Window& window) {
    const bool is_on_time = failures_ == 0 && last_answer_ && at - *last_answer_ <= pace.on_time;
    if (!is_on_time) [[unlikely]]
      count_stretch(at, pace, window);
    may_have_worked_ = false;
    last_answer_ = at;
    pace_ = pace;
  }
  /// Counts the time since the last reading.
  void close(Pace pace, const Window& window);
  /// Treats a reading that was never asked for like one that this GPU does not offer.
  void excuse();

  [[nodiscard]] bool had_value() const { return had_value_; }
  /// Whether every answer said that this GPU does not offer the reading.
  [[nodiscard]] bool never_offered() const { return not_offered_ && !had_value_; }
  /// Whether there was no answer at all, in the window or around it.
  [[nodiscard]] bool blank() const { return !last_answer_; }
  [[nodiscard]] bool has_gap(const Thresholds& thresholds, const Window& window) const;

  /// Each gap's time is what was not observed of it.
  [[nodiscard]] const Occurrences& gaps() const { return gaps_; }
  [[nodiscard]] Seconds unobserved() const { return unobserved_; }
  /// Why the reading failed in the longest gap. It is unset if there simply were no samples.
  [[nodiscard]] std::optional<Missing> reason() const { return blank() ? failure_ : reason_; }
  [[nodiscard]] const Stalls& stalls_at_work() const { return at_work_; }
  /// The stalls in which the GPU is known to have rested. They do not count as gaps.
  [[nodiscard]] const Stalls& stalls_at_rest() const { return at_rest_; }
  /// The stalls in which the GPU seemed idle.
  [[nodiscard]] const Stalls& other_stalls() const { return other_; }
  /// All the time by which samples were late while the GPU rested.
  [[nodiscard]] Seconds excused() const { return excused_; }

 private:
  void excuse_rest(Span rest, Pace pace, const Window& window);
  /// Whether a reading that is missing for this reason still covers its moment. If not, it counts as a
  /// failure.
  bool is_an_answer(Missing why);
  void count_stretch(Moment until, Pace pace, const Window& window);

  bool had_value_ = false;
  bool not_offered_ = false;
  std::optional<Moment> last_answer_;
  /// How many reads have failed since the last answer, counted up to two.
  int failures_ = 0;
  std::optional<Missing> failure_;
  bool may_have_worked_ = false;
  Pace pace_;

  Stalls at_work_;
  Stalls at_rest_;
  Stalls other_;
  Seconds excused_{0};
  Occurrences gaps_{0s};
  Seconds unobserved_{0};
  Seconds past_allowance_{0};
  Seconds longest_{0};
  std::optional<Missing> reason_;
};

}  // namespace gputare
