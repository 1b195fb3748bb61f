#pragma once

#include <optional>

#include "node/driver/amd/control_files.hpp"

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

}  // namespace gputare::amd
