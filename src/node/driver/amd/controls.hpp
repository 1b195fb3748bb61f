#pragma once

#include <memory>
#include <optional>

#include "node/driver/amd/clock_protocol.hpp"
#include "node/driver/amd/settings.hpp"

namespace gputare::amd {

/// A card's power limit, which is hwmon's `power1_cap`. The first die of an MI250 holds one cap for both; the
/// second shows 0.
class PowerCap {
 public:
  /// `previous_die` is the card before this one on the bus, if both are dies of such a board.
  PowerCap(const Card& card, std::optional<Path> previous_die);

  /// Adds the limit and its undo to `plan`.
  ChangeResult<> plan(Watts wanted, SettingsPlan& plan) const;
  /// Sets the limit. On a second die it only checks that the first has this limit.
  [[nodiscard]] ChangeResult<> set(Watts limit) const;
  /// Restores the limit to `target`, or else to the default. A limit that no longer equals `ours` is left
  /// alone.
  void restore(std::optional<Watts> target, std::optional<Watts> ours, ChangeResult<>& outcome) const;

 private:
  [[nodiscard]] bool is_second_die() const;
  [[nodiscard]] Writes writes_for(Watts limit) const;

  const Card& card_;
  Attribute cap_;
  std::optional<Card> previous_die_;
};

/// Makes a card's settings and puts them back.
class Controls {
 public:
  Controls(const Card& card, const Model& model, const Reading<Megahertz>& top_clock,
           std::optional<Path> previous_die);

  [[nodiscard]] ChangeResult<SettingsPlan> plan(const GpuSettings& wanted, Setter setter) const;
  ChangeResult<> apply(const SettingsPlan& plan, Setter setter);
  ChangeResult<> restore(const Restoration& restoration, Setter setter);

 private:
  [[nodiscard]] ChangeResult<SettingsPlan> plan_clocks(const GpuSettings& wanted) const;
  [[nodiscard]] ChangeResult<> set_clocks(const GpuSettings& planned) const;
  void restore_clocks(const Restoration& restoration, bool broke_off, ChangeResult<>& outcome) const;

  const Card& card_;
  std::unique_ptr<ClockProtocol> protocol_;
  PowerCap power_cap_;
  /// Whether the last `apply` got only part of the way. The next `restore` then takes any state for gputare's
  /// own, however odd.
  bool broke_off_ = false;
};

}  // namespace gputare::amd
