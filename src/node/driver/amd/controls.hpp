#pragma once

#include <memory>
#include <optional>

#include "node/driver/amd/clock_protocol.hpp"
#include "node/driver/amd/power_cap.hpp"

namespace gputare::amd {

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
