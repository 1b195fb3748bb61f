#pragma once

#include <span>
#include <vector>

#include "judge/verdict/context.hpp"
#include "record/model/summary.hpp"

namespace gputare {

/// What the readings say of the energy of some time.
struct EnergyAccount {
  struct Tally {
    Joules amount{0};
    Seconds covered{0};

    void add(const Tally& more, double share) {
      amount += more.amount * share;
      covered += more.covered * share;
    }
  };

  Tally counted;
  Tally integrated;
  /// The energy that is interpolated across the gaps of a log, which has no counter to cover them.
  Tally bridged;
  Seconds busy{0};
  bool counter_was_reset = false;

  void add(const EnergyAccount& more, double share = 1) {
    counted.add(more.counted, share);
    integrated.add(more.integrated, share);
    bridged.add(more.bridged, share);
    busy += more.busy * share;
    counter_was_reset = counter_was_reset || more.counter_was_reset;
  }
};

/// Measures one GPU's energy. It uses the energy counter if that agrees with the integrated power. Otherwise
/// it uses whichever is plausible, and the power if both are.
class EnergyMeter {
 public:
  explicit EnergyMeter(const GpuContext& gpu) : gpu_(gpu) {}

  /// Takes every tick, also those outside a judged part. Returns the account of the judged time since the
  /// last readings.
  EnergyAccount add(const Tick& tick);
  [[nodiscard]] Energy total() const;
  [[nodiscard]] Energy of_phase(const Phase& phase, const EnergyAccount& account) const;

 private:
  using Account = EnergyAccount;
  using Tally = EnergyAccount::Tally;
  /// The time that an account is for.
  struct Extent {
    std::string_view name;
    Seconds length;
    std::size_t stretches;

    [[nodiscard]] Seconds mean_stretch() const {
      return length / static_cast<double>(std::max<std::size_t>(stretches, 1));
    }
  };
  template <class T>
  struct Point {
    Moment at;
    T value;
  };

  void count(Point<Joules> point, Period period, Account& account);
  void integrate(Point<Watts> point, bool is_busy, Account& account);

  [[nodiscard]] bool is_too_short(const Extent& extent) const;
  [[nodiscard]] bool agree(Joules counted, Joules integrated, const Extent& extent) const;
  [[nodiscard]] bool is_plausible(Joules amount, const Account& account, const Extent& extent) const;
  /// Chooses between the counted and the integrated energy, where they disagree.
  [[nodiscard]] Energy arbitrate(Joules counted, Joules integrated, const Account& account,
                                 const Extent& extent) const;
  [[nodiscard]] Energy choose(const Account& account, const Extent& extent) const;
  [[nodiscard]] Energy settle(const Account& account, const Extent& extent) const;

  const GpuContext& gpu_;
  std::optional<Point<Joules>> last_count_;
  bool counted_past_the_end_ = false;
  std::optional<Point<Watts>> last_power_;
  Account window_;
};

/// One GPU's part in a total.
struct EnergyShare {
  const std::string* node;
  const GpuInfo* gpu;
  Energy energy;
};

/// Sums the GPUs, which are in order of node and index. The sum has no amount unless each GPU's is known, by
/// itself or through its twin.
Energy total_energy(std::span<const EnergyShare> gpus);
Energy total_energy(std::span<const GpuSummary> gpus);

/// Adds `more` to `total`. An amount that either one lacks is lacking in the sum.
void add_energy_to(Energy& total, const Energy& more);

}  // namespace gputare
