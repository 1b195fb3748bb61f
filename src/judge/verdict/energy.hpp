#pragma once

#include <span>
#include <vector>

#include "judge/verdict/context.hpp"
#include "record/model/summary.hpp"

namespace gputare {

/// Measures one GPU's energy over the window and over each phase. It uses the energy counter if that agrees
/// with the integrated power. Otherwise it uses whichever is plausible, and the power if both are.
class EnergyMeter {
 public:
  /// Further phases get no energy, so that a name for each step of a loop cannot fill the memory.
  static constexpr std::size_t most_phases = 256;

  explicit EnergyMeter(const GpuContext& gpu) : gpu_(gpu) {}

  /// Takes every tick, also those outside a judged part.
  void add(const Tick& tick);
  [[nodiscard]] Energy total() const;
  /// `place` is the phase's place in the run's table.
  [[nodiscard]] Energy of_phase(const Phase& phase, std::size_t place) const;

 private:
  struct Tally {
    Joules amount{0};
    Seconds covered{0};
  };
  struct Account {
    Tally counted;
    Tally integrated;
    /// The energy that is interpolated across the gaps of a log, which has no counter to cover them.
    Tally bridged;
    Seconds busy{0};
    bool counter_was_reset = false;
  };
  /// The time that an account is for.
  struct Extent {
    std::string_view name;
    Seconds length;
    std::size_t stretches;
  };
  template <class T>
  struct Point {
    Moment at;
    T value;
  };

  /// Calls `credit(account, inside)` for the window's account and each phase's, with how much of `span` is
  /// theirs.
  template <class Credit>
  void share_out(Span span, Credit credit);
  void count(Point<Joules> point, Period period);
  void integrate(Point<Watts> point, bool is_busy);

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
  std::vector<Account> phases_;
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
