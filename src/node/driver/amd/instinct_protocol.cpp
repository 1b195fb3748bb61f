#include <fmt/format.h>

#include "node/driver/amd/clock_protocol.hpp"
#include "node/driver/amd/settings.hpp"
#include "node/driver/changing.hpp"

namespace gputare::amd {
namespace {

bool keeps_limits(std::string_view level) { return level == determinism_level || level == manual_level; }

class InstinctProtocol final : public ClockProtocol {
 public:
  InstinctProtocol(const Card& card, Reading<Megahertz> top_clock) : card_(card), top_clock_(top_clock) {}

  [[nodiscard]] ChangeResult<SettingsPlan> plan(const GpuSettings& wanted,
                                                const ClockState& now) const override {
    if (wanted.memory_clock)
      return refuse(
          "an Instinct's memory clock has no floor to lock it with, and its ceiling upsets determinism mode",
          "run without --lock-memory-clocks");
    if (wanted.named_clock == NamedClock::base)
      return refuse("amdgpu names no base clock for an Instinct",
                    "give --lock-clocks a figure in MHz, or max");
    const auto range = hardware_range(now);
    if (!range || !card_.attribute(limits_file).offered || (!now.limits && keeps_limits(now.level)))
      return refuse(
          fmt::format("{} does not give its range of clocks", (card_.folder() / limits_file).string()),
          "run without --lock-clocks");

    return within(wanted.clock.value_or(range->ceiling), range->floor, range->ceiling, "clock")
        .map([&](Megahertz clock) {
          SettingsPlan plan{{clock, wanted.named_clock}, {now.level}, {level_setting, ceiling_setting}};
          if (now.limits) plan.undo = {now.level, now.limits->floor, now.limits->ceiling};
          plan.mend = shell_command(saved_target(plan.undo).writes);
          return plan;
        });
  }

  [[nodiscard]] ChangeResult<ClockTarget> way_to(const GpuSettings& planned,
                                                 const ClockState& /*now*/) const override {
    return with_writes({.level = determinism_level, .ceiling = planned.clock});
  }

  [[nodiscard]] std::optional<ClockTarget> way_back(const ClockHistory& history) const override {
    ClockTarget target = saved_target(history.saved);
    if (history.now && (is_at(*history.now, target) || is_anothers(history))) return std::nullopt;
    return target;
  }

 private:
  // Never write `r` or `m`: in determinism mode an MI3xx then takes the memory clock for its ceiling. Always
  // write `s` before `c`, since before Linux 6.16 a value that was staged earlier survives `auto`.
  [[nodiscard]] ClockTarget with_writes(ClockTarget target) const {
    target.writes = {{card_.attribute(level_file), target.level}};
    if (!target.ceiling) return target;
    const Attribute limits = card_.attribute(limits_file);
    if (target.floor) target.writes.push_back({limits, fmt::format("s 0 {:.0f}", target.floor->value)});
    target.writes.push_back({limits, fmt::format("s 1 {:.0f}", target.ceiling->value)});
    target.writes.push_back({limits, "c"});
    return target;
  }

  /// Leaving determinism mode is what clears its ceiling, so only a level with limits has them replayed.
  [[nodiscard]] ClockTarget saved_target(const SettingsUndo& undo) const {
    ClockTarget target{undo.performance_level.value_or(automatic_level)};
    if (keeps_limits(target.level)) target.ceiling = undo.ceiling;
    if (target.level == manual_level && target.ceiling) target.floor = undo.floor;
    return with_writes(std::move(target));
  }

  static bool is_at(const ClockState& now, const ClockTarget& target) {
    if (now.level != target.level) return false;
    return !target.ceiling ||
           (now.limits &&
            *now.limits == ClockRange{target.floor.value_or(now.limits->floor), *target.ceiling});
  }

  /// Whether somebody else has set the clocks since. Half-way through a lock or a restore, the level is
  /// gputare's or the saved one, and the ceiling may be the hardware's.
  [[nodiscard]] bool is_anothers(const ClockHistory& history) const {
    const ClockState& now = *history.now;
    if (!history.made || history.broke_off) return false;
    if (now.level != determinism_level && now.level != history.saved.performance_level) return true;
    if (!now.limits || !top_clock_) return false;
    const Megahertz ceiling = now.limits->ceiling;
    return ceiling != history.made->clock && ceiling != history.saved.ceiling && ceiling != *top_clock_;
  }

  /// The limits in force may be someone's lock, and on some drivers the list of levels follows them.
  [[nodiscard]] std::optional<ClockRange> hardware_range(const ClockState& now) const {
    auto range = parse_clock_levels(card_.text(card_.attribute("pp_dpm_sclk")).value_or(""));
    if (now.limits && (!range || now.level == automatic_level)) range = now.limits;
    if (range && top_clock_ && now.level != automatic_level) range->ceiling = *top_clock_;
    return range;
  }

  const Card& card_;
  Reading<Megahertz> top_clock_;
};

}  // namespace

std::unique_ptr<ClockProtocol> instinct_protocol(const Card& card, Reading<Megahertz> top_clock) {
  return std::make_unique<InstinctProtocol>(card, top_clock);
}

}  // namespace gputare::amd
