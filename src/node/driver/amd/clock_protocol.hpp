#pragma once

#include <memory>
#include <optional>
#include <string>

#include "node/driver/amd/clock_tables.hpp"
#include "node/driver/amd/discovery.hpp"
#include "node/driver/amd/settings.hpp"

namespace gputare::amd {

inline constexpr const char* automatic_level = "auto";
inline constexpr const char* manual_level = "manual";
inline constexpr const char* determinism_level = "perf_determinism";

/// The present state of a card's clock controls.
struct ClockState {
  std::string level;
  std::optional<ClockRange> limits;
  /// The range within which the limits can be moved, on a Radeon that allows it.
  std::optional<ClockRange> overdrive;
};

ChangeResult<ClockState> read_clock_state(const Card& card);

/// A state to bring the clock controls to, with the writes that get there. An unset limit is not written.
struct ClockTarget {
  std::string level = automatic_level;
  std::optional<Megahertz> floor;
  std::optional<Megahertz> ceiling;
  Writes writes;
};

/// Makes the writes, and reads the level and the limits back.
ChangeResult<> reach(const Card& card, const ClockTarget& target);

/// What a restore knows about a card's clocks.
struct ClockHistory {
  /// The present state, if it could be read.
  std::optional<ClockState> now;
  /// The settings that gputare made. Without them, the present state is taken to be gputare's.
  std::optional<GpuSettings> made;
  /// The earlier state. If it has no level, the defaults are restored.
  SettingsUndo saved;
  /// Whether gputare's own change has just failed part of the way.
  bool broke_off = false;
};

/// How one family of GPUs has its clocks locked and freed. A protocol only reads, and leaves the writing to
/// `reach`.
class ClockProtocol {
 public:
  virtual ~ClockProtocol() = default;

  /// Plans the clock and the memory clock nearest to those of `wanted`, and what their undo needs.
  [[nodiscard]] virtual ChangeResult<SettingsPlan> plan(const GpuSettings& wanted,
                                                        const ClockState& now) const = 0;
  [[nodiscard]] virtual ChangeResult<ClockTarget> way_to(const GpuSettings& planned,
                                                         const ClockState& now) const = 0;
  /// The writes that restore the clocks. There are none if the controls are back already, or have been taken
  /// over by somebody else.
  [[nodiscard]] virtual std::optional<ClockTarget> way_back(const ClockHistory& history) const = 0;
};

/// The protocol of MI200 and later, which uses determinism mode.
std::unique_ptr<ClockProtocol> instinct_protocol(const Card& card, Reading<Megahertz> top_clock);

/// The protocol of all other GPUs, which uses profile levels, overdrive and memory levels.
std::unique_ptr<ClockProtocol> radeon_protocol(const Card& card, const Model& model);

}  // namespace gputare::amd
