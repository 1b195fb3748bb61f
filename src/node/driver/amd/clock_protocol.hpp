#pragma once

#include <memory>
#include <optional>

#include "node/driver/amd/clock_state.hpp"
#include "node/driver/amd/models.hpp"

namespace gputare::amd {

/// What a restore knows.
struct ClockHistory {
  /// Nothing if it could not be read.
  std::optional<ClockState> now;
  /// Nothing if what is there now is to be taken for ours.
  std::optional<GpuSettings> made;
  /// With no level, the defaults are to come back.
  SettingsUndo saved;
  /// Our own change has just failed part of the way.
  bool broke_off = false;
};

/// How one family of GPUs has its clocks locked and freed. It reads, and leaves the writing to `reach`.
class ClockProtocol {
 public:
  virtual ~ClockProtocol() = default;

  /// The clock and the memory clock nearest to those of `wanted`, and what their undo needs.
  [[nodiscard]] virtual ChangeResult<SettingsPlan> plan(const GpuSettings& wanted,
                                                        const ClockState& now) const = 0;
  [[nodiscard]] virtual ChangeResult<ClockTarget> way_to(const GpuSettings& planned,
                                                         const ClockState& now) const = 0;
  /// Nothing if the controls are back already, or have been taken over by somebody else.
  [[nodiscard]] virtual std::optional<ClockTarget> way_back(const ClockHistory& history) const = 0;
};

/// MI200 and later: determinism mode.
std::unique_ptr<ClockProtocol> instinct_protocol(const Card& card, Reading<Megahertz> top_clock);

/// All others: profile levels, overdrive and memory levels.
std::unique_ptr<ClockProtocol> radeon_protocol(const Card& card, const Model& model);

}  // namespace gputare::amd
