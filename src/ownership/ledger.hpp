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

/// Stands in for the ledger where the driver gives no sizes, so that another's memory looks like our own
/// growth until our processes have gone. It counts what they leave behind, but only if they took with them
/// just what they had held at some earlier, level stretch: memory that is still draining does not match so.
class Residue {
 public:
  explicit Residue(const Thresholds& thresholds)
      : least_(thresholds.unaccounted_memory), spread_(thresholds.unaccounted_spread) {}

  /// At each process list. `rise` is used memory less its level before CMD started.
  void add(Seconds at, Bytes rise, bool anyone_listed);
  [[nodiscard]] const std::optional<Ledger::Unaccounted>& found() const { return found_; }

 private:
  struct Level {
    Bytes rise;
    Seconds first;
    Seconds last;
  };

  Bytes least_;
  Bytes spread_;
  /// The latest, after those that lasted.
  std::deque<Level> levels_;
  std::optional<Ledger::Unaccounted> found_;
};

}  // namespace gputare
