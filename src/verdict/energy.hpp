#pragma once

#include <span>

#include "model/summary.hpp"
#include "verdict/case.hpp"
#include "verdict/counter.hpp"

namespace gputare {

/// One GPU's energy over the window: by its counter where that agrees with its power, else by its power.
class EnergyMeter {
 public:
  explicit EnergyMeter(const GpuCase& gpu) : gpu_(gpu) {}

  void add(const Tick& tick);
  [[nodiscard]] Energy total() const;

 private:
  struct Tally {
    Joules amount{0};
    Seconds covered{0};
  };
  struct PowerPoint {
    Moment at;
    Watts power;
  };

  [[nodiscard]] std::optional<Joules> over_whole_window(const Tally& tally) const;
  [[nodiscard]] bool agree(Joules counted, Joules integrated) const;
  [[nodiscard]] Energy choose(std::optional<Joules> counted, std::optional<Joules> integrated) const;

  const GpuCase& gpu_;
  Counter<Joules> counter_;
  Tally counted_;
  std::optional<PowerPoint> last_power_;
  Tally integrated_;
};

/// No amount unless every GPU's is known, by itself or through its twin. They are in order of node and index.
Energy total_energy(std::span<const GpuSummary> gpus);

}  // namespace gputare
