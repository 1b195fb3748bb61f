#pragma once

#include <cstddef>
#include <limits>
#include <vector>

#include "judge/verdict/context.hpp"
#include "judge/verdict/energy.hpp"

namespace gputare {

/// What the samples of some time add up to.
struct PhaseTally {
  /// A reading's integral over the time in which it had a value.
  struct Sum {
    double amount = 0;
    double seconds = 0;

    void add(const Sum& more, double share) {
      amount += more.amount * share;
      seconds += more.seconds * share;
    }
  };

  EnergyAccount energy;
  Sum busy;
  Sum capped;
  Sum clock;
  Sum busy_clock;
  double least_clock = std::numeric_limits<double>::infinity();
  double least_busy_clock = std::numeric_limits<double>::infinity();
  double hottest = -std::numeric_limits<double>::infinity();
  double fullest = -std::numeric_limits<double>::infinity();

  void add(const PhaseTally& more, double share = 1);
  [[nodiscard]] PhaseConditions conditions() const;
};

/// Shares one GPU's samples out among the phases. A mark with its own time may lie as far back as the
/// previous mark, so the samples since then wait: the latest of them singly, and the others as one sum.
class PhaseMeter {
 public:
  explicit PhaseMeter(const GpuContext& gpu) : gpu_(gpu) {}

  /// How many phases are measured. In a large job not all may be, so that they cannot fill the memory.
  static std::size_t most_phases(const RunContext& run);

  void add(const Tick& tick, const EnergyAccount& energy);
  /// Call this once the table of phases is closed.
  void close() { settle(); }
  /// `place` is the phase's place in the run's table.
  [[nodiscard]] PhaseTally of(std::size_t place) const {
    return place < phases_.size() ? phases_[place] : PhaseTally{};
  }

 private:
  struct Slice {
    Span span;
    PhaseTally tally;
  };

  /// Returns the place for a new slice. If the ring is full, its oldest slice goes into the sum.
  Slice& take_place();
  void settle();
  void credit(const Slice& slice, Span part);

  const GpuContext& gpu_;
  /// A ring, which has its oldest slice at `oldest_`.
  std::vector<Slice> recent_;
  std::size_t oldest_ = 0;
  std::optional<Slice> earlier_;
  std::vector<PhaseTally> phases_;
};

}  // namespace gputare
