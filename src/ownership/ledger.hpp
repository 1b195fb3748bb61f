#pragma once

#include <deque>
#include <optional>

#include "model/thresholds.hpp"

namespace gputare {

/// Finds memory that came during a run and that no listed process holds.
///
/// Used memory and the process list are read at different moments, so a program that allocates and frees
/// shows a passing difference. Only a floor that stays level counts: three one-second minima in a row.
class Ledger {
 public:
  struct Unaccounted {
    /// The highest such floor.
    Bytes amount{0};
    Seconds first{0};
    Seconds last{0};
  };

  /// `opening` is the unlisted memory before CMD started.
  Ledger(Bytes opening, const Thresholds& thresholds);

  void add(Seconds at, Bytes unlisted);
  /// Call it once, after the last `add`.
  std::optional<Unaccounted> close();

 private:
  struct Minimum {
    Seconds first;
    Seconds last;
    Bytes amount;
  };

  void weigh_last_three();

  Bytes opening_;
  Bytes least_;
  Bytes spread_;
  std::deque<Minimum> minima_;
  std::optional<Unaccounted> found_;
};

}  // namespace gputare
